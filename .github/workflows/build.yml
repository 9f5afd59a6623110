name: build

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  preview:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # tectonic's bundle is the same on every runner image, and fetches only the files in use.
      TEX_SOURCE: web
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - name: Lint, test and build the preview
        run: .ci/run
      - uses: actions/upload-artifact@v7
        with:
          name: article-preview
          path: ms.pdf
          if-no-files-found: error
