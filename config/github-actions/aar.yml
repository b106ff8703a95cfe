# Builds and verifies the AARs of each push and pull request, and attaches them to the job.
# Copy it to .github/workflows/ in a repository with an agent.toml at its top, and set AAR_AGENT.
name: AAR

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # Where your copy of aar-agent is, at a fixed tag or commit.
  AAR_AGENT: git+https://git.example.org/tools/aar-agent.git@COMMIT

jobs:
  aar:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        id: python
        with:
          python-version: "3.12"

      # A new installation counts as a new toolchain, for which nothing in the state is reused.
      - name: Cache aar-agent
        uses: actions/cache@v4
        id: installation
        with:
          path: ~/aar-agent/venv
          key: aar-agent-${{ steps.python.outputs.python-version }}-${{ env.AAR_AGENT }}

      - name: Install aar-agent
        if: steps.installation.outputs.cache-hit != 'true'
        run: |
          python -m venv ~/aar-agent/venv
          ~/aar-agent/venv/bin/pip install "aar-agent[demo] @ $AAR_AGENT"

      # With it, a job compiles only the files that changed.
      - name: Install ccache
        run: sudo apt-get update -q && sudo apt-get install -qy ccache

      # Only for `sandbox = true`. Ubuntu's AppArmor forbids the namespaces that it needs.
      - name: Install bubblewrap
        run: |
          sudo apt-get install -qy bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      # A saved cache never changes, so each job saves under a new key and restores the newest.
      - name: Cache the state folder
        uses: actions/cache@v4
        with:
          path: ~/aar-agent/state
          key: aar-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: aar-state-

      - name: Build
        run: |
          # A pull request's merge commit is checked out, but its ref is no branch or tag.
          case $GITHUB_REF in
            refs/heads/* | refs/tags/*) ref=$GITHUB_REF ;;
            *) ref=HEAD ;;
          esac
          ~/aar-agent/venv/bin/aar-agent build --state-dir ~/aar-agent/state --ref "$ref" --out dist

      - uses: actions/upload-artifact@v4
        with:
          name: aar
          path: dist
          if-no-files-found: error

      - name: Keep the logs, and an AAR that the gate refused
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: ~/aar-agent/state/unpublished/runs
