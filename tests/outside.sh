#!/usr/bin/env bash
# Builds and runs examples/function_library outside the checkout, as a user's project, and after an
# installation examples/custom_backend too. The package's program also runs, generates and serves.
#
#   outside.sh install|deb|fetch SOURCE_FOLDER BUILD_FOLDER
set -euo pipefail
way=$1 source=$2 build=$3

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source/examples/function_library" "$work/project"
project_build=$work/build

setting() {
  sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"
}

configure() {
  local type
  type=$(setting CMAKE_BUILD_TYPE)
  cmake -G Ninja -S "$work/project" -B "$project_build" \
    -DCMAKE_CXX_COMPILER="$(setting CMAKE_CXX_COMPILER)" \
    -DCMAKE_CXX_FLAGS="$(setting CMAKE_CXX_FLAGS)" \
    -DCMAKE_BUILD_TYPE="$type" \
    -DCMAKE_CXX_FLAGS_"${type^^}"="$(setting "CMAKE_CXX_FLAGS_${type^^}")" "$@"
}

case $way in
  install)
    # An installation must still work after a move.
    cmake --install "$build" --prefix "$work/first"
    mv "$work/first" "$work/prefix"
    configure -DCMAKE_PREFIX_PATH="$work/prefix"
    program=$work/prefix/bin/stagewise
    ;;
  deb)
    cpack --config "$build/CPackConfig.cmake" -B "$work/package"
    depends=$(dpkg-deb --field "$work"/package/stagewise_*.deb Depends)
    [[ $depends == *libcaf-core* && $depends == *libtbb* ]]
    dpkg-deb --extract "$work"/package/stagewise_*.deb "$work/root"
    # No file and no link of the package holds a path of this build.
    dpkg-deb --control "$work"/package/stagewise_*.deb "$work/root/DEBIAN"
    leaks=$(grep -rlF -e "$source/" -e "$build/" "$work/root" || true
      find "$work/root" -type l -lname '/*')
    [[ -z $leaks ]] || { echo "a path of the build is in: $leaks" && exit 1; }
    configure -DCMAKE_PREFIX_PATH="$work/root/usr"
    program=$work/root/usr/bin/stagewise
    ;;
  fetch)
    git -C "$source" rev-parse HEAD || exit 77
    git clone --quiet --bare "$source" "$work/origin.git"
    git -C "$work/origin.git" update-ref refs/heads/tested HEAD
    git -C "$work/origin.git" symbolic-ref HEAD refs/heads/tested
    configure -DSTAGEWISE_URL="file://$work/origin.git"
    # What was fetched is built in a folder inside it, as the checkout is, so that ccache has it all.
    fetched=$project_build/_deps/stagewise-src
    project_build=$fetched/build
    export CCACHE_BASEDIR=$fetched
    configure -DSTAGEWISE_URL=fetched -DFETCHCONTENT_SOURCE_DIR_STAGEWISE="$fetched" \
      -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache || true)"
    program=$project_build/_deps/stagewise-build/bin/stagewise
    ;;
esac

cmake --build "$project_build" --parallel "$(nproc)"
cd "$project_build"
[[ $(./my_program) == "best 40" ]]
[[ $("$program" bench pipeline.yaml --seconds 0.05) == *throughput* ]]

if [[ $way == deb ]]; then
  "$source/tests/installed.sh" "$program"
fi

if [[ $way == install ]]; then
  rm -r "$work/project"
  cp -r "$source/examples/custom_backend" "$work/project"
  project_build=$work/backend
  configure -DCMAKE_PREFIX_PATH="$work/prefix"
  cmake --build "$project_build"
  [[ $(STAGEWISE_BACKEND_PATH=$project_build "$program" verify \
    "$source/examples/fashion_mnist/model.onnx" --place Relu=rectifier) == *"every output agrees" ]]
fi
