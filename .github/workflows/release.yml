---
name: Release

"on":
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel and the collection
        run: |
          pip install --constraint requirements-dev.txt ansible-core hatchling
          test "v$(hatchling version)" = "$GITHUB_REF_NAME"
          sed -i "s|^repository:.*|repository: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY|" project/galaxy.yml
          hatchling build
          ansible-galaxy collection build project --output-path dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  image:
    needs: packages
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: packages
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the image and try it
        run: |
          pip install ./tenure-*.whl
          tenure ee build --engine docker --platform "linux/$ARCHITECTURE" --tag tenure-ee
          test "$(docker run --rm tenure-ee tenure --version)" = "tenure ${GITHUB_REF_NAME#v}"
          docker save --output "tenure-ee-${GITHUB_REF_NAME#v}-$ARCHITECTURE.tar" tenure-ee
          gzip ./tenure-ee-*.tar
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: tenure-ee-*.tar.gz

  publish:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tar -xOf tenure-pve-*.tar.gz CHANGELOG.md | awk '/^## /{n++; next} n==1' > notes.md
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag \
            --title "tenure ${GITHUB_REF_NAME#v}" --notes-file notes.md ./*.whl ./*.tar.gz
