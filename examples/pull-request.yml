# Copy to .github/workflows/. It compares a pull request with its base on PyTorch's CPU compiler, and
# needs no baselines. Run it on an IPU machine only if you trust everyone who can open a pull request.
name: IR of a pull request

on: pull_request

permissions:
  contents: read

concurrency:
  group: ir-harness-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # HEAD is the pull request merged into its base, so the base is its first parent.
          fetch-depth: 2
          persist-credentials: false

      - name: Install
        run: |
          python3 -m venv .venv
          # It names ir-harness, torch, and whatever the models and tests import.
          .venv/bin/pip install --quiet --requirement requirements.txt

      - name: Compare
        run: exec .venv/bin/harness run --against-commit HEAD^1 --full --time-limit 50m --out reports/pull-request

      - name: Show the summary
        if: always() && hashFiles('reports/pull-request/summary.md') != ''
        run: cat reports/pull-request/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the run, to read its report
        if: always() && hashFiles('reports/pull-request/summary.md') != ''
        uses: actions/upload-artifact@v5
        with:
          name: pull-request-${{ github.run_attempt }}
          path: |
            reports/pull-request
            !reports/pull-request/work
          retention-days: 14
