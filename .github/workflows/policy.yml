name: Policy review

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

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
          # To accept a review, add the label `polc:DIGEST`. That takes triage or write rights. The label counts only in
          # the run that adding it starts, which knows who did: a person, and not the author.
          accept: >-
            ${{ github.event.action == 'labeled'
            && startsWith(github.event.label.name, 'polc:')
            && github.event.sender.type == 'User'
            && github.event.sender.id != github.event.pull_request.user.id
            && github.event.label.name || '' }}
          comment: ${{ github.event.action != 'labeled' && github.event.action != 'unlabeled' }}
      - if: always() && steps.polc.outputs.report != ''
        uses: actions/upload-artifact@v4
        with:
          name: policy-review
          path: ${{ steps.polc.outputs.report }}
