# A GitHub Actions workflow for a project made by `aoi init`. Copy it to .github/workflows/.
# It trains nothing: it compares the dvc.lock and metrics that the pull request committed.
name: compare
on: pull_request
permissions:
  contents: read
jobs:
  compare:
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      HEAD: ${{ github.event.pull_request.head.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # Set the variable AOI_SOURCE to your wheel or git URL of aoi. Add your DVC remote's
      # plug-in (such as dvc-s3) and its credentials.
      - run: pip install "$AOI_SOURCE"
        env:
          AOI_SOURCE: ${{ vars.AOI_SOURCE }}
      - run: aoi compare "$BASE" "$HEAD" --fetch --markdown >> "$GITHUB_STEP_SUMMARY"
