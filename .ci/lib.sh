# Shared by the scripts in this folder, which it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
module=github.com/casement/casement

# Half of the time goes on compiling. The compiler takes half as long if it collects less garbage, writes nothing
# for debuggers, and leaves the other cores to other packages. The code that it makes is the same.
quickly='-dwarf=false -c=1'
export GOFLAGS="${GOFLAGS:-} '-toolexec=env GOGC=400' '-gcflags=all=$quickly'"

# The linter's cache knows a package by its contents, and keeps the paths of the checkout that it saw first.
# In another checkout it would look for //nolint in files that may be gone.
export GOLANGCI_LINT_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/casement-tools/lint$PWD

# need PACKAGE... installs the Debian packages that are missing.
need() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  if [ ${#missing[@]} -gt 0 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  fi
}

# go_tool PACKAGE@VERSION prints the path of a Go program, which it builds on first use.
go_tool() {
  local dir=${XDG_CACHE_HOME:-$HOME/.cache}/casement-tools/${1##*@} name
  name=$(basename "${1%@*}")
  [ -x "$dir/$name" ] || GOBIN=$dir go install "$1" >&2
  echo "$dir/$name"
}

# conda_package NAME VERSION prints the prefix of a package that needs no other, which it
# installs from conda-forge on first use. It needs micromamba.
conda_package() {
  local dir=${XDG_CACHE_HOME:-$HOME/.cache}/casement-tools/$1-$2
  compgen -G "$dir/conda-meta/$1-*.json" >/dev/null ||
    micromamba create -q -y -p "$dir" -c conda-forge --no-deps "$1=$2" >&2 || return
  echo "$dir"
}

# conda_tool NAME VERSION prints the path of the program in such a package.
conda_tool() {
  local dir
  dir=$(conda_package "$@") && echo "$dir/bin/$1"
}

# linter prints the path of golangci-lint, which would take minutes to build.
linter() { conda_tool golangci-lint 2.12.2; }
