name: Policy review

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: polc
        uses: ./
        with:
          path: examples
          deny-warnings: true
          allow-widening: ${{ contains(github.event.pull_request.labels.*.name, 'widening-approved') }}
      - if: always() && steps.polc.outputs.report != ''
        uses: actions/upload-artifact@v4
        with:
          name: policy-review
          path: ${{ steps.polc.outputs.report }}
