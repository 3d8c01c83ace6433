import configparser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run_problems import infer, likelihood, newton, same_bits

import nifty_cl as ift

CONFIG = """\
[optimization]
output directory = out
save strategy = all

[common]
likelihood energy = *model
transitions = None
kl minimizer = *solver
sampling iteration controller = None
nonlinear sampling minimizer = None
fresh stochasticity = True

[optimization.10]
base = common
total iterations = 2
n samples = 7

[optimization.-1]
base = common
total iterations = 4
n samples = 2*1,3
transitions = None,2**step,None
fresh stochasticity = True,False

[model]
Two words = text
count = int :: 3
width = float :: 1.5
absent = None :: x
inner = *solver
flag = bool :: False

[solver]
custom function = builtins.dict
name = %(stem)s_1
stem = run

[step]
base = solver
extra = 2
"""
BUILDERS = {"model": dict}


def evaluated(config):
    arguments = dict(config)
    indices = range(arguments["total_iterations"])
    return {key: [*map(v, indices)] if callable(v) else v for key, v in arguments.items()}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "run.cfg"

    def config_of(text, builders=BUILDERS, library=ift):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return library.OptimizeKLConfig.from_file(str(path), builders)

    return config_of


def test_the_grammar_is_the_incumbents(read, incumbent):
    assert evaluated(read(CONFIG)) == evaluated(read(CONFIG, library=incumbent))


def test_stages_lists_and_arguments(read):
    found = evaluated(read(CONFIG.replace("= 7", "= 7\nconstants = a + b c, None")))
    assert found["n_samples"] == [1, 1, 3, 3, 7, 7]
    assert found["constants"] == [None] * 4 + [["a", "b c"], None]
    assert found["likelihood_energy"][0] == {
        "Two_words": "text",
        "count": 3,
        "width": 1.5,
        "absent": None,
        "inner": {"name": "run_1", "stem": "run"},
        "flag": False,
    }


SAVED_OTHERWISE = {
    "BOM": CONFIG.encode("utf-8-sig"),
    "UTF-16": CONFIG.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without BOM": CONFIG.encode("utf-16-be"),
    "Windows-1252": f"# Größe\n{CONFIG}".encode("cp1252"),
    "a byte that Windows-1252 lacks": f"# für\n{CONFIG}".encode("cp437"),
    "CR": CONFIG.replace("\n", "\r"),
    "comments": CONFIG.replace("\n", "  # 50% done\n").replace("3  #", "3 ;"),
    "case": CONFIG.replace("n samples", "N_Samples")
    .replace("[opt", "[Opt")
    .replace("None", "none"),
    "commas": CONFIG.replace("2*1,3", "2 * 1,\n  3,"),
    "yes and no": CONFIG.replace("True", "yes").replace("False", "NO"),
    "quotes": CONFIG.replace("= out", '= "out"').replace("int :: 3", '"int :: 3"'),
}


@pytest.mark.parametrize("variant", SAVED_OTHERWISE)
def test_files_are_read_as_people_save_them(read, variant):
    assert evaluated(read(SAVED_OTHERWISE[variant])) == evaluated(read(CONFIG))


WESTERN = ["é", "Größe", "µJy", "5 °C", "±1 €", "Ångström", "“q”", "–", "œuvre…", "ÄÖÜ"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
SHORT = "[optimization.0]\ntotal iterations=1\nn samples=0\nlikelihood energy=*model\n[model]\n"


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("head", ["", "#" * 70 + "\n", "# coding: latin-1\n", "# {}\n"])
def test_a_short_file_keeps_its_one_special_word(read, encoding, head):
    for word in WESTERN + (["χ²", "数据", "Привет", "😀"] if encoding in UNICODE else []):
        for end in ("", "\n"):  # Only an even length could be UTF-16.
            config = read(f"{head.format(word)}{SHORT}name = {word}{end}".encode(encoding))
            assert config.instantiate_section("model") == {"name": word}


@pytest.mark.parametrize(
    "text, first, second",
    [(text, ["a"], ["b"]) for text in ('"a, b"', "'a', 'b'", '"a, b",', "“a, b”", "‘a, b’")]
    + [(text, ["a"], ["b"]) for text in ('"""a, b"""', "\"'a', 'b'\"", '"1*a", b', '" a,\n  b "')]
    + [(text, ["a", "b"], ["a", "b"]) for text in ('"a + b"', '"a" + "b"', '2*"a"+b', '"2*a+b"')]
    + [("f', 5\"", ["f'"], ['5"']), ('"a" + "b", "None"', ["a", "b"], None)],
)
@pytest.mark.parametrize("key", ["constants", "point_estimates"])
def test_quotes_never_become_part_of_a_key(read, key, text, first, second):
    config = read(CONFIG.replace("= 7", f'= "7, 8"\n{key} = {text}'))
    found = evaluated(config)
    assert (found[key][4:], found["n_samples"][4:]) == ([first, second], [7, 8])
    assert evaluated(read(str(config))) == found


@pytest.mark.parametrize("text", ['["a", "b"]', "('a',)", '"a, b', '2*"a, b"', '"a + b" + c'])
def test_quotes_of_unclear_reach_are_refused(read, text):
    with pytest.raises(ValueError, match=r"key 'constants'.*Write a \+ b"):
        read(CONFIG.replace("= 7", f"= 7\nconstants = {text}"))


def many(template, count):
    return "".join(template.format(i) for i in range(count))


# Each would take many minutes if a step were quadratic.
HUGE = {
    "bad lines": lambda n: SHORT + "1 2\n" * n,
    "empty keys": lambda n: SHORT + "= 2\n 3\n" * n,
    "no section": lambda n: "x" * n,
    "blanks": lambda n: SHORT + "a" + " " * n + "b",
    "returns": lambda n: SHORT + "\r" * n + "b",
    "same key": lambda n: SHORT + ("k" * n + "=1\n") * 2,
    "commas": lambda n: SHORT.replace("=0", "=0" + ", " * n + "1"),
    "continued": lambda n: SHORT.replace("=0", "=0" + "\n 1" * (n // 5)),
    "repeats": lambda n: SHORT.replace("=0", "=" + "9" * n + "*1"),
    "placeholders": lambda n: SHORT.replace("=0", "=" + "%(" * (n // 2)),
    "quotes": lambda n: SHORT.replace("=0", "=0\nconstants=" + '"' * n),
    "unknown name": lambda n: SHORT + f"base={'ab' * n}\n[{'ba' * n}]",
    "wide base": lambda n: SHORT + f"{'k' * n}=1\n" + many("[s{}]\nbase=MODEL\n", 5000),
    "wide default": lambda n: f"[DEFAULT]\n{'k' * n}=1\n{SHORT}" + many("[s{}]\n", 5000),
}


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_mistake_gets_a_short_message(read, kind):
    with pytest.raises(ValueError, match="^config file") as refusal:
        read(HUGE[kind](500_000))
    assert len(str(refusal.value)) < 700


def test_the_first_bad_line_is_named(read):
    with pytest.raises(ValueError, match="key = value.*line 7 is 'oops'$"):
        read((SHORT + "\noops\nagain\n").replace("\n", "\r\r\n"))


def test_a_config_survives_its_own_file_and_a_users_parser(read, tmp_path):
    text = CONFIG.replace("= text", "= 5% of 100%%")
    (config := read(text)).to_file(tmp_path / "copy.cfg")
    assert config.instantiate_section("model")["Two_words"] == "5% of 100%"
    assert config == ift.OptimizeKLConfig.from_file(tmp_path / "copy.cfg") != read(CONFIG)
    parser = configparser.ConfigParser()
    parser.optionxform = str
    parser.read_string(CONFIG)
    assert ift.OptimizeKLConfig(parser, BUILDERS) == read(CONFIG)


def doubling(template):
    return "".join(template.format(i, i + 1) for i in range(30))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("strategy", "stratgy", r"\[optimization\], key 'save stratgy'.*mean 'save strategy'"),
        ("= all", "= all\nn samples = 2", r"belongs in a section \[optimization.N\]"),
        ("n samples = 7", "", r"\[optimization.10\], key 'n samples'.*missing"),
        ("= 7", "= 7,8,9", "at most total iterations = 2"),
        ("= 7", "= 99999999999*7", "at most total iterations = 2"),
        ("= 7", "= 7,,8", "single commas"),
        ("= 7", "= 1.000", "integer is needed"),
        ("= 7", "= -1", "cannot be negative"),
        ("iterations = 2", "iterations = 1e9", "at most 100000"),
        ("True,False", "True,Flase", "key 'fresh stochasticity'.*'Flase'"),
        (":: False", ":: Flase", r"\[model\], key 'flag'.*'Flase'"),
        ("int ::", "itn ::", r"\[model\], key 'count'.*'itn'"),
        ("*model", "model", r"\*name of a section is needed"),
        ("*model", "*modle", r"no section \[modle\]; did you mean 'model'"),
        ("optimization.10", "optimization.1.1", "numbered by an integer"),
        ("optimization.10", "optimization.-01", "its number is that of"),
        ("optimization.10", "optimisation.10", "would be ignored"),
        ("builtins.dict", "builtins.dcit", "'custom function'.*cannot be imported"),
        ("builtins.dict", "textwrap.dedent", r"\[solver\], key 'name'.*unknown"),
        ("stem = run", "stem = run\nbase = step", "cycle, solver -> step -> solver"),
        ("stem = run", "stem = run\nloop = *model", "cycle, model -> solver -> model"),
        ("stem = run", "stem = %(name)s", "cycle, name -> stem -> name"),
        ("extra = 2", "base2 = *s0\n" + doubling("[s{0}]\na=*s{1}\nb=*s{1}\n") + "[s30]", "10000"),
        ("extra = 2", doubling("k{0} = %(k{1})s%(k{1})s\n") + "k30 = " + "x" * 9999, "grows"),
        ("extra = 2", "".join(f"[b{i}]\nbase=b{i + 1}\n" for i in range(40)), "nest 32 deep"),
        ("extra = 2", "[b0]\n" + "".join(f"[b{i + 1}]\nbase=b{i}\n" for i in range(32)), "32 deep"),
        ("[optimization]\n", "", "not valid INI"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_understood_is_named(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        evaluated(read(CONFIG.replace(old, new)))


PIECES = st.sampled_from([*"*,%[]=:#\n \0.-9é", "::", "**", "%(stem)s", "base = ", "\n ", "e99"])


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, len(CONFIG)), st.integers(0, 9), PIECES), max_size=4))
def test_any_damage_gives_a_config_or_a_clear_error(read, edits):
    text = CONFIG
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        config = read(text)
        dict(config)
    except ValueError as error:
        assert str(error).startswith("config file")
    else:
        assert read(str(config)) == config


def test_a_run_from_a_file_is_the_run_in_python(read, tmp_path):
    built = []
    builders = {
        "model": lambda: built.append(1) or likelihood(),
        "newton": newton,
        "cg": ift.GradientNormController,
    }
    config = read(
        f"[optimization]\noutput directory = {tmp_path}\nplot energy history = no\n"
        "[optimization.0]\ntotal iterations = 2\nlikelihood energy = *model\nn samples = 1\n"
        "kl minimizer = *newton\nsampling iteration controller = *cg\n"
        "constants = a, None\npoint estimates = None, b\n"
        "[model]\n[newton]\n[cg]\niteration limit = int :: 2\n",
        builders,
    )
    with ift.random.Context(5):
        result = config.optimize_kl(return_final_position=True, plot_minisanity_history=False)
    fixed = {"constants": [["a"], []].__getitem__, "point_estimates": [[], ["b"]].__getitem__}
    assert same_bits(result, infer(iterations=2, **fixed)) and built == [1]
    assert ift.OptimizeKLConfig.from_file(tmp_path / "optimization.cfg") == config
