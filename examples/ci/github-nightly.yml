# Copy to .github/workflows/. It expects kerncheck in requirements.txt, and suites in suites/.
name: Nightly kernels
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

jobs:
  run:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - run: >-
          kerncheck run suites --mode=nightly --require-backend=opencl --baseline=known-failures.txt
          --seed=${{ github.run_id }} --shard=${{ matrix.shard }}/2 --results=results/${{ matrix.shard }}.jsonl
        continue-on-error: true  # the report decides, and it notices a shard that has left nothing
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.shard }}
          path: results/

  report:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - run: kerncheck report results/*.jsonl --baseline=known-failures.txt --junit-file=junit.xml --html-file=report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: |
            junit.xml
            report.html
