#!/usr/bin/env bash
# Makes sure that tools are there: scripts/need.sh native wasm node ...
# Installs what is missing with apt or Homebrew, saying so first. Where it cannot, or with INSTALL_TOOLS=no, it
# names the packages.
set -euo pipefail
cd "$(dirname "$0")/.."

RUFF_VERSION=0.17.8
# It has the JavaScript engine of Safari 26.2, faults included.
BUN_VERSION=1.3.1
NAGA_VERSION=30.0.1

has() { command -v "$1" >/dev/null; }

has_native() { has cmake && has "${CC:-cc}"; }
has_wasm() { has cmake && cmake -P cmake/wasm-toolchain.cmake 2>/dev/null; }
has_node() { has npm && node -e 'process.exit(process.getBuiltinModule ? 0 : 1)'; }
has_browser() { node --input-type=module -e 'import { findChromium } from "./tests/support/find-chromium.mjs"; findChromium()' 2>/dev/null; }
has_brewed_llvm() { has brew && [ -x "$(brew --prefix llvm@19 2>/dev/null)/bin/$1" ]; }
has_clang_tools() { has clang-format-19 && has clang-tidy-19 || has_brewed_llvm clang-tidy; }
has_vulkan() { [ "$(uname)" != Linux ] || /sbin/ldconfig -p | grep libvulkan.so.1 >/dev/null; }
has_lavapipe() { compgen -G '/usr/share/vulkan/icd.d/lvp_*' >/dev/null; }
has_cargo() { has cargo; }
has_firefox() { has "${FIREFOX:-firefox}"; }
has_nginx() { has nginx || has /usr/sbin/nginx; }
has_webkit() { [ "$(uname)" != Linux ] || { has WebKitWebDriver && has xvfb-run && has xauth; }; }
has_pkg_config() { has pkg-config; }
has_qemu() { [ "$(uname -sm)" != "Linux x86_64" ] || has qemu-x86_64; }
has_arm64_compiler() { [ "$(uname -sm)" != "Linux x86_64" ] || has aarch64-linux-gnu-gcc; }
has_libfuzzer() { compgen -G "$(clang-19 -print-resource-dir 2>/dev/null)/lib/*/libclang_rt.fuzzer*" >/dev/null || has_brewed_llvm llvm-cov; }
has_python() { python3 -c 'import ensurepip, venv' 2>/dev/null; }
has_cmocka() {
    "${CC:-cc}" -E -I"$(brew --prefix 2>/dev/null || echo /usr)/include" -include cmocka.h -x c /dev/null >/dev/null 2>&1
}

# install_packages <what> <Debian packages> <Homebrew packages>; fails where there is no way to.
# shellcheck disable=SC2086 # the package lists are meant to split
install_packages() {
    if [ "${INSTALL_TOOLS:-}" = no ]; then
        return 1
    elif has apt-get && [ -n "$2" ]; then
        local sudo=
        [ "$(id -u)" = 0 ] || sudo=sudo
        echo "Installing $1: ${sudo:+sudo }apt-get install $2"
        $sudo apt-get update -qq || true
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $2 >/dev/null
    elif has brew; then
        echo "Installing $1: brew install $3"
        brew install $3
    else
        return 1
    fi
}

# ensure <check> <what> <Debian packages> <Homebrew packages> [another way]
ensure() {
    "$1" && return
    install_packages "$2" "$3" "$4" && "$1" && return
    {
        echo "Dunlin needs $2, which is missing."
        [ -z "$3" ] || echo "  Debian, Ubuntu: apt-get install $3"
        echo "  Homebrew:       brew install $4"
        [ -z "${5:-}" ] || echo "  Elsewhere:      $5"
    } >&2
    exit 1
}

ensure_ruff() {
    [ "$(.cache/ruff/bin/ruff --version 2>/dev/null)" != "ruff $RUFF_VERSION" ] || return 0
    ensure has_python "Python 3 with venv" "python3 python3-venv" python
    echo "Installing ruff $RUFF_VERSION into .cache/ruff"
    python3 -m venv --clear .cache/ruff
    .cache/ruff/bin/python -m pip install --quiet --disable-pip-version-check "ruff==$RUFF_VERSION"
}

# The package "bun" would fetch several builds, and pick one with a script.
ensure_bun() {
    [ "$(.cache/bun/bun --version 2>/dev/null)" != "$BUN_VERSION" ] || return 0
    local package
    package=@oven/bun-$(node -p 'process.platform + (process.arch === "arm64" ? "-aarch64" : "-x64-baseline")')
    echo "Installing Bun $BUN_VERSION into .cache/bun"
    npm install --silent --no-save --prefix .cache/bun "$package@$BUN_VERSION"
    ln -sf "node_modules/$package/bin/bun" .cache/bun/bun
}

# Dawn refuses Debian 12's, so conda-forge's comes first.
ensure_lavapipe() {
    if [ "$(uname)" != Linux ] || [ -f .cache/lavapipe/lib/libvulkan_lvp.so ]; then return; fi
    if has micromamba; then
        echo "Installing Mesa's lavapipe into .cache/lavapipe"
        micromamba create --yes --quiet --prefix "$PWD/.cache/lavapipe" --channel conda-forge mesa-lavapipe
    else
        ensure has_lavapipe "Mesa's lavapipe" mesa-vulkan-drivers mesa
    fi
}

ensure_naga() {
    if has naga || [ -x .cache/naga/bin/naga ]; then return; fi
    ensure has_cargo "a recent Rust, to build naga" "" rust "see rustup.rs"
    echo "Building naga $NAGA_VERSION into .cache/naga"
    nice cargo install --quiet --locked --root .cache/naga naga-cli --version "$NAGA_VERSION"
}

for tool in "$@"; do
    case $tool in
    native) ensure has_native "a C compiler and CMake" "gcc libc6-dev cmake" cmake ;;
    wasm)
        ensure has_wasm "CMake and a clang that builds WebAssembly" \
            "cmake clang-19 lld-19 libclang-rt-19-dev-wasm32 wasi-libc" "cmake llvm lld wasi-libc wasi-runtimes" \
            "install CMake, unpack a wasi-sdk, and set WASI_SDK_PATH to its folder"
        ;;
    node) ensure has_node "Node.js 20.16 or later, with npm" "" node "see nodejs.org" ;;
    cmocka) ensure has_cmocka cmocka libcmocka-dev cmocka ;;
    browser) ensure has_browser Chromium chromium "--cask google-chrome" "set CHROMIUM to Chromium's or Chrome's path" ;;
    vulkan) ensure has_vulkan "the Vulkan loader" libvulkan1 vulkan-loader ;;
    lavapipe) ensure_lavapipe ;;
    naga) ensure_naga ;;
    firefox) ensure has_firefox Firefox firefox-esr "--cask firefox" "set FIREFOX to its path" ;;
    nginx) ensure has_nginx nginx nginx-light nginx ;;
    webkit) ensure has_webkit "WebKitGTK's WebDriver and Xvfb" "webkit2gtk-driver xvfb xauth" "webkitgtk xorg-server" ;;
    bun) ensure_bun ;;
    pkg-config) ensure has_pkg_config pkg-config pkgconf pkgconf ;;
    qemu) ensure has_qemu "QEMU's user-mode emulator" qemu-user qemu ;;
    arm64) ensure has_arm64_compiler "a C compiler for 64-bit Arm" "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" gcc ;;
    clang-tools) ensure has_clang_tools "clang-format and clang-tidy 19" "clang-format-19 clang-tidy-19" llvm@19 ;;
    libfuzzer) ensure has_libfuzzer "clang 19 with libFuzzer" "clang-19 libclang-rt-19-dev llvm-19" llvm@19 ;;
    python) ensure has_python "Python 3 with venv" "python3 python3-venv" python ;;
    ruff) ensure_ruff ;;
    *)
        echo "scripts/need.sh: unknown tool \"$tool\"" >&2
        exit 2
        ;;
    esac
done
