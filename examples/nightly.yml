# Copy to .github/workflows/. It is for a self-hosted runner with the label `ipu`, on which the
# targets that pyproject.toml declares are installed.
name: Nightly IR regressions

# Never on pull requests: their code would run on the IPU machine.
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ir-harness-nightly

jobs:
  night:
    runs-on: [self-hosted, linux, ipu]
    # Longer than --time-limit, so that the harness stops first and leaves its report.
    timeout-minutes: 360
    env:
      IR_HARNESS_IPUS: "4"
    steps:
      - uses: actions/checkout@v5
        with:
          # Keeps .venv, and reports/ with the history and last night's outcomes.
          clean: false
          # For timing the accepted code in turns with today's.
          fetch-depth: 0
          persist-credentials: false

      - name: Install
        run: |
          # Should tonight's run not start, last night's must not be published in its place.
          rm -f reports/night/summary.md
          python3 -m venv .venv
          # It names ir-harness, by a wheel or a git URL, and whatever the tests import.
          .venv/bin/pip install --quiet --requirement requirements.txt

      - name: Run
        # With exec, a cancelled job's signal reaches the harness and not just the shell.
        run: exec .venv/bin/harness run --full -n 2 --time-limit 5h30m --out reports/night

      - name: Show the summary
        if: always() && hashFiles('reports/night/summary.md') != ''
        run: cat reports/night/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the run, to read its report or accept from it
        if: always() && hashFiles('reports/night/summary.md') != ''
        uses: actions/upload-artifact@v5
        with:
          name: night-${{ github.run_attempt }}
          path: |
            reports/night
            !reports/night/work
          retention-days: 30
