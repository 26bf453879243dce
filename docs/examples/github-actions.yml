# Copy this to .github/workflows/ in the engine's repository, and set the three variables.
name: Decoding conformance

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # The git URL of logitmus, then @ and a commit. Not a branch: its wheel would be cached, and never built again.
  LOGITMUS: ${{ vars.LOGITMUS_GIT_URL }}
  ADAPTER: conformance/adapter.py
  BASELINE: conformance/baseline.toml

jobs:
  # Only this job needs Rust, and only when the commit has changed.
  wheel:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/cache@v4
        id: cache
        with:
          path: wheel
          key: logitmus-ubuntu-24.04-${{ env.LOGITMUS }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: steps.cache.outputs.cache-hit != 'true'
        run: pip wheel --no-deps --wheel-dir wheel "git+$LOGITMUS"
      - uses: actions/upload-artifact@v4
        with:
          name: logitmus-wheel
          path: wheel/

  shard:
    needs: wheel
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: logitmus-wheel
          path: ${{ runner.temp }}/wheel
      - name: Install logitmus and the engine
        run: pip install "$RUNNER_TEMP"/wheel/*.whl .
      - name: Run one shard
        run: >-
          logitmus run --shard ${{ matrix.shard }}/${{ strategy.job-total }}
          --baseline "$BASELINE" --hold-back-new
          --report shard-${{ matrix.shard }}.json -- python "$ADAPTER"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  # Make this job the required check. It also fails if a shard left no report.
  gate:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: logitmus-wheel
          path: ${{ runner.temp }}/wheel
      - run: pip install "$RUNNER_TEMP"/wheel/*.whl
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - name: Gate the whole run
        run: >-
          logitmus merge shard-*.json --baseline "$BASELINE" --hold-back-new
          --require beam.hook-sees-ancestry --require beam.cache-follows-parent
          --report reports/all.json --report reports/junit.xml --report reports/matrix.html
      - name: Show the matrix
        if: ${{ !cancelled() && hashFiles('reports/all.json') != '' }}
        run: logitmus matrix reports/all.json >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: conformance-reports
          path: reports/
