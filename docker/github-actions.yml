# A nightly check of a GPU runner that has nvbandwidth installed. Copy it to .github/workflows/.
name: GPU bandwidth
on:
  workflow_dispatch:
  schedule:
    - cron: "0 3 * * *"
jobs:
  nvbandwidth:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - name: Measure and judge
        run: nvbandwidth --check -o nvbandwidth.xml -o nvbandwidth.json -o nvbandwidth.html
      - name: Keep the JUnit file and the reports
        if: always()  # They matter most when the check has failed.
        uses: actions/upload-artifact@v4
        with:
          name: nvbandwidth
          path: nvbandwidth.*
