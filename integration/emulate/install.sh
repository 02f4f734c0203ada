#!/usr/bin/env bash
# Unpacks Debian's Bochs, Linux and BusyBox into DIR, unless they are there. It needs no root.
#
#   install.sh DIR
set -euo pipefail

# Debian 12's Bochs lacks AVX-VNNI, and testing's 3.1 divides signed 64-bit numbers wrongly.
suite=trixie

mkdir -p "$1"
cd "$1"
exec 9>lock
flock 9
[[ $(cat installed 2>/dev/null) != "$suite" ]] || exit 0
rm -rf installed root work
mkdir -p root work/{empty,lists/partial}

# shellcheck disable=SC2016
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Component: main' \
  "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")" | sed -n 1p)
[[ $mirror ]] || { echo "The emulator comes from Debian, and this machine's apt sources name no mirror of it." >&2 && exit 1; }

cd work
echo "deb [arch=amd64 target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
cat >apt.conf <<END
#clear APT::Update;
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
Acquire::GzipIndexes "false";
Dir::Cache "$PWD";
Dir::State { Lists "$PWD/lists"; status "/dev/null"; };
Dir::Etc { SourceList "$PWD/sources.list"; SourceParts "$PWD/empty"; Preferences "/dev/null"; PreferencesParts "$PWD/empty"; };
END
apt-get -qq -c apt.conf update
{
  echo bochs bochs-term busybox-static ncurses-base vgabios zstd
  apt-cache -c apt.conf depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }'
  apt-get -c apt.conf install --simulate --no-install-recommends bochs-term zstd | awk '/^Inst z?lib/ { print $2 }'
} | xargs apt-get -qq -c apt.conf download
for package in *.deb; do dpkg-deb --extract "$package" ../root; done
cd ..

# The header of a bzImage says where its compressed ELF file is. The last four bytes of that are its size.
image=$(echo root/boot/vmlinuz-*) lib=root/usr/lib/x86_64-linux-gnu
read -r sectors < <(od -An -tu1 -j$((0x1f1)) -N1 "$image")
read -r offset length < <(od -An -tu4 -j$((0x248)) -N8 "$image")
dd if="$image" iflag=skip_bytes,count_bytes skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) bs=1M status=none |
  $lib/ld-linux-x86-64.so.2 --library-path $lib root/usr/bin/zstd -d >work/vmlinux
objcopy -O binary work/vmlinux kernel
# Xen's note 0x12 holds the PVH entry point.
readelf --notes --wide work/vmlinux | sed -En 's/.*\(0x00000012\).*data: (..) (..) (..) (..).*/0x\4\3\2\1/p' | grep . >entry

rm -rf work
echo $suite >installed
