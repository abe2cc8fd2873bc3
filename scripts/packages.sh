# shellcheck shell=bash

# Installs packages. scripts/quickstart and the scripts in .ci source this file.

# Installs those of the named Debian or Ubuntu packages that are missing, and says which.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Continuing; these packages or their equivalents are needed: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# install_build_packages true|false: installs what building the current folder needs and, if the
# argument is true, what its tests need.
install_build_packages() {
  local packages=(gcc g++ make libc6-dev libopenblas-dev liblapacke-dev libsndfile1-dev libjansson-dev)
  if [[ -e .git ]]; then packages+=(autoconf automake libtool); fi
  if $1; then packages+=(python3-matplotlib python3-numpy libdlpack-dev locales); fi
  install_packages "${packages[@]}"
}
