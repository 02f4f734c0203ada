#!/usr/bin/env bash
# Runs a static program on an emulated processor with AVX-512 and AVX-VNNI, and gives its output and exit status.
# EMULATED_CPU=arrow_lake has AVX-VNNI without AVX-512. Of the files here, the program sees only ./testdata.
# It needs Debian on amd64, and binutils.
#
#   run.sh PROGRAM [ARGUMENT...]
#   CGO_ENABLED=0 go test -exec "$PWD/integration/emulate/run.sh" PACKAGE
set -euo pipefail
[[ -f ${1-} ]] || { echo "usage: $0 PROGRAM [ARGUMENT...]" >&2 && exit 2; }
if [[ $(readelf --program-headers "$1") == *INTERP* ]]; then
  echo "$1 needs shared libraries, and the emulated machine has none. Build it with CGO_ENABLED=0." >&2 && exit 2
fi

cpu=${EMULATED_CPU:-sapphire_rapids}
here=$(dirname "$(realpath "$0")")
cache=$here/../../.cache/emulator
"$here/install.sh" "$cache"
usr=$cache/root/usr lib=$cache/root/usr/lib/x86_64-linux-gnu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/files/{dev,proc,sys,tmp}
cp "$usr/bin/busybox" "$work/files"
cp "$1" "$work/files/program"
[[ ! -d testdata ]] || cp -r testdata "$work/files"
shift

# The first serial port has the program's output, and the second the kernel's and the exit status. stty waits for a port to drain.
cat >"$work/files/init" <<END
#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
exec 3>/dev/ttyS0
/busybox stty 115200 clocal -opost <&3
EMULATED_CPU=$cpu /program ${*@Q} </dev/null >&3 2>&3
echo "exit status \$?"
/busybox stty clocal <&3
/busybox stty clocal
/busybox reboot -f
END
cd "$work"
chmod +x files/init
(cd files && find . | ./busybox cpio -o -H newc -R 0:0 >../initrd 2>/dev/null)

kernel=$((16 << 20)) megabytes=1024
cat "$cache/kernel" >image
truncate --size %2M image
as "$here/boot.s" -o boot.o --defsym KERNEL=$kernel --defsym ENTRY="$(<"$cache/entry")" --defsym MEMORY=$((megabytes << 20)) \
  --defsym INITRD=$((kernel + $(stat -c %s image))) --defsym INITRD_SIZE="$(stat -c %s initrd)"
objcopy -O binary -j .text boot.o rom
cat initrd >>image

# Debian's Bochs must have a display. The terminal one draws on a pseudo-terminal of its own, and opens no port.
cat >bochsrc <<END
cpu: model=$cpu, ips=50000000, reset_on_triple_fault=0
memory: guest=$megabytes, host=$megabytes
romimage: file=rom
vgaromimage: file="$usr/share/vgabios/vgabios.bin"
optramimage1: file=image, address=$kernel
com1: enabled=1, mode=file, dev=/dev/fd/3
com2: enabled=1, mode=file, dev=console
display_library: term
pci: enabled=0
speaker: enabled=0
sound: driver=dummy
clock: sync=none
info: action=ignore
error: action=ignore
panic: action=fatal
END
touch console
# Bochs reopens its descriptor, which would truncate a file, so it gets a pipe. It fails even after a good run.
TERM=vt100 TERMINFO=$usr/share/terminfo LTDL_LIBRARY_PATH=$lib/bochs/plugins setpriv --pdeathsig KILL \
  "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$usr/bin/bochs-bin" -q -f bochsrc 3>&1 </dev/null &>log | cat || true

if [[ $(<console) =~ exit\ status\ ([0-9]+) ]]; then exit "${BASH_REMATCH[1]}"; fi
echo "The emulated machine stopped before the program ended." >&2
tail -n 40 console log >&2
exit 1
