# Publishes the site on GitHub Pages. In the repository's settings, set the source of Pages to "GitHub Actions".
name: site
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
  pages: write
  id-token: write
concurrency: pages
jobs:
  publish:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: scripts/site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: _proc/_docs
      - id: deploy
        uses: actions/deploy-pages@v4
