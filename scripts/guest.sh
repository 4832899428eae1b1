#!/bin/sh
# Builds the Debian guest that test/systemd boots, unless it is there: scripts/guest.sh FOLDER
# It needs root, to own the guest's files. It mounts nothing, so it also works in a container.
set -eu

guest=$1
if [ -e "$guest/disk" ]; then exit 0; fi
mkdir -p "$guest"
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

mmdebstrap --mode=root --skip=chroot/mount --variant=apt --architectures=amd64 \
	--include=systemd-sysv,udev,dbus,procps,linux-image-cloud-amd64,redis-server,mariadb-server \
	bookworm "$root"

# The test's way in: a root shell on the second serial port.
cat >"$root/etc/systemd/system/test-shell.service" <<'UNIT'
[Service]
ExecStart=/bin/sh -c 'exec </dev/ttyS1 >/dev/ttyS1; stty raw -echo; echo booted; cat | sh'
[Install]
WantedBy=multi-user.target
UNIT
chroot "$root" systemctl enable test-shell.service
echo guest >"$root/etc/hostname"

cp "$root"/boot/vmlinuz-* "$guest/kernel"
cp "$root"/boot/initrd.img-* "$guest/initrd"
mke2fs -q -F -t ext4 -d "$root" "$guest/disk.new" 2G
mv "$guest/disk.new" "$guest/disk"
