# Copy to .github/workflows/nightly.yml.
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  nightly:
    runs-on: ubuntu-latest
    # Above the plan's budget, so that accelcheck ends the run and writes the report.
    timeout-minutes: 340
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - run: pip install ".[all]"
      - run: accelcheck install verilator allure

      # Earlier nights and the history. A cache entry never changes, so each run saves a new one.
      - uses: actions/cache/restore@v6
        with:
          path: out/nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      # So that a night which cannot start does not publish the one before.
      - run: rm -f out/nightly/latest

      - run: accelcheck nightly examples/nightly.toml

      - if: always()
        uses: actions/cache/save@v6
        with:
          path: out/nightly
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        run: sed 's/^/    /' out/nightly/latest/summary.txt >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: |
            out/nightly/latest/report/index.html
            out/nightly/latest/summary.json
            out/nightly/latest/junit.xml
