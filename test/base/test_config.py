import threading

import pytest

from nifty_cl.base import config


@pytest.fixture(autouse=True)
def own_values(monkeypatch):
    monkeypatch.setattr(config, "_values", dict(config._values))


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        ("fail_on_devce_copy", True, ValueError, "did you mean 'fail_on_device_copy'"),
        (3, True, ValueError, "the keys are"),
        ("fail_on_device_copy", "False", TypeError, "must be a bool, got 'False'"),
        ("break_on_device_copy", 1, TypeError, "must be a bool, got 1"),
        ("simulated_devices", True, TypeError, "integer"),
        ("simulated_devices", -1, ValueError, "non-negative"),
        ("matmul_precision", "low", ValueError, "highest"),
    ],
)
def test_bad_settings_are_refused_and_change_nothing(key, value, error, message):
    before = dict(config._values)
    with pytest.raises(error, match=message):
        config.update(key, value)
    with pytest.raises(error, match=message), config.override(key, value):
        pass
    assert config._values == before


def test_overrides_nest_and_end():
    key = "matmul_precision"
    with pytest.raises(KeyError), config.override({key: "high"}):
        with config.override(key, "highest"):
            assert config.get(key) == "highest"
        assert config.get(key) == "high"
        raise KeyError
    assert config.get(key) == "highest"


def test_an_update_lasts_unless_a_block_names_its_key():
    with config.override(fail_on_device_copy=False):
        config.update("fail_on_device_copy", True)
        config.update("matmul_precision", "high")
        assert config.get("fail_on_device_copy")
    assert not config.get("fail_on_device_copy") and config.get("matmul_precision") == "high"


def test_an_override_does_not_reach_unrelated_threads():
    seen, entered = [], threading.Event()
    thread = threading.Thread(target=lambda: (entered.wait(), seen.append(config.get("compile"))))
    config.update("compile", True)
    thread.start()
    with config.override(compile=False):
        entered.set()
        thread.join()
    assert seen == [True]


def test_the_environment_variable_is_checked(monkeypatch):
    monkeypatch.setenv("NIFTY_CL_SIMULATED_DEVICES", "two")
    with pytest.raises(ValueError, match="NIFTY_CL_SIMULATED_DEVICES.*'two'"):
        config._simulated_devices_from_environment()
