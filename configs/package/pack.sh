#!/bin/sh
# Usage: pack.sh OUT OS/ARCH [FLAG...]
# Builds for one platform with those flags, and puts an archive and, for Linux, a .deb in OUT. See make dist.
set -eu
umask 022
out=$1 os=${2%/*} arch=${2#*/}
shift 2
here=configs/package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Outside a git clone, Go knows no version.
version=$(bin/tacho version | sed 's/^tacho v\{0,1\}//; s/ .*//; s/(devel)/0.0.0/')
name=tacho-$version-$os-$arch
tree=$work/$name

target() { CGO_ENABLED=0 GOOS=$os GOARCH=$arch "$@"; }
target go build -tags nomsgpack "$@" -o "$work/programs/" ./core/cmd/tacho ./plugins/*/cmd/*
$here/stage.sh "$work/programs" "$tree"

# The programs include their libraries' code, so those licences must ship with them.
{
  echo "go $(go env GOROOT)"
  target go list -tags nomsgpack -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./core/cmd/tacho ./plugins/*/cmd/*
} >"$work/modules"
sort -u "$work/modules" | while read -r module folder; do
  printf '\n======== %s\n\n' "$module"
  find "$folder" -maxdepth 1 -type f \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) ! -name '*.go' -exec cat {} +
done >"$tree/share/doc/tacho/THIRD-PARTY"

mkdir -p "$out"
tar -C "$work" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"
[ "$os" = linux ] || exit 0

root=$work/deb
mkdir -p "$root/DEBIAN" "$root/etc/tacho"
mv "$tree" "$root/usr"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
install -m 644 LICENSE "$root/usr/share/doc/tacho/copyright"
install -D -m 644 $here/tacho.service "$root/usr/lib/systemd/system/tacho.service"
install -m 640 $here/tacho.hcl "$root/etc/tacho"
install -m 600 $here/environment "$root/etc/tacho"
install -m 644 $here/deb/conffiles "$root/DEBIAN"
install -m 755 $here/deb/postinst $here/deb/prerm $here/deb/postrm "$root/DEBIAN"
# dpkg sorts a pre-release before its release only if it follows a ~.
version=$(echo "$version" | sed 's/-/~/; s/-/./g')
sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" $here/deb/control >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/tacho_${version}_$arch.deb" >/dev/null
echo "$out/tacho_${version}_$arch.deb"
