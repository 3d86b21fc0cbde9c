# Shared by the scripts in this folder, which it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
module=github.com/casement/casement

# Most of the time goes on compiling, and a quarter of that on the compiler's garbage. Tests keep the default.
export GOFLAGS="${GOFLAGS:-} '-toolexec=env GOGC=400'"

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

# tool NAME prints the path of a pinned Go tool, which it builds on first use.
tool() {
  local package
  case $1 in
  golangci-lint) package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0 ;;
  apidiff) package=golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5 ;;
  esac
  local dir=${XDG_CACHE_HOME:-$HOME/.cache}/casement-tools/${package##*@}
  [ -x "$dir/$1" ] || GOBIN=$dir go install "$package" >&2
  echo "$dir/$1"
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
