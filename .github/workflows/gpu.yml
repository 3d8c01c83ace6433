# Started by hand only, so that no pull request runs code on the self-hosted machine.
# The runner needs an NVIDIA driver, the CUDA toolkit and the label "gpu".
name: GPU

on:
  workflow_dispatch:
    inputs:
      cuda:
        description: The extra that matches the runner's CUDA version
        type: choice
        options: [cuda13, cuda12]
      fft:
        description: The FFT engine; vkfft is compiled with nvcc
        type: choice
        options: [cufft, vkfft]

permissions:
  contents: read

jobs:
  test:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    env:
      EXTRAS: test,${{ inputs.cuda }}${{ inputs.fft == 'vkfft' && ',vkfft' || '' }}
      NIFTY_CL_GPU_FFT: ${{ inputs.fft }}
      VKFFT_BACKEND: cuda
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install into a fresh environment
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install -e ".[$EXTRAS]"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Require a GPU, since the tests would otherwise simulate one
        run: |
          python -m nifty_cl info
          python -c "import nifty_cl as ift; ift.AnyArray.full((1,), 0.0, 'cuda')"
      - run: make test test-slow VENV="$RUNNER_TEMP/venv"
      - name: Races, memory and times
        if: ${{ !cancelled() }}
        run: |
          pip install "jax[${{ inputs.cuda }}]" nifty==9.2.0
          make gpu-check VENV="$RUNNER_TEMP/venv"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpu-check
          path: build/gpu-check.txt*
