package hardware

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Card is a GPU on the PCI bus, where integrated ones appear too. It shows with no driver at all.
type Card struct {
	Address string
	Vendor  Vendor
	ID      uint32
	// Closed is why this process cannot access the card, whatever libraries it has, or nil.
	Closed *Problem
}

func (c Card) String() string {
	return fmt.Sprintf("the %s GPU %04x:%04x at %s", vendorNames[c.Vendor], uint32(c.Vendor), c.ID, c.Address)
}

// atiConsoles are the Rage XL and the ES1000, the display chips of older servers. Other servers' display chips are not
// from a GPU vendor.
var atiConsoles = []uint32{0x4752, 0x515e, 0x5969}

// cards reads sysfs under root.
func cards(root string) (found []Card) {
	const display, accelerator = 0x03, 0x12
	bus := filepath.Join(root, "sys", "bus", "pci", "devices")
	entries, _ := os.ReadDir(bus)
	for _, entry := range entries {
		dir := filepath.Join(bus, entry.Name())
		number := func(name string) uint32 {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 32)
			return uint32(n)
		}
		class := number("class") >> 16
		if class != display && class != accelerator {
			continue
		}
		c := Card{Address: entry.Name(), Vendor: Vendor(number("vendor")), ID: number("device")}
		link, _ := os.Readlink(filepath.Join(dir, "driver"))
		_, driver := filepath.Split(link)
		switch {
		case vendorNames[c.Vendor] == "", c.Vendor == AMD && slices.Contains(atiConsoles, c.ID):
		case class == accelerator && driver != "amdgpu": // Only AMD's Instinct cards are GPUs among these.
		case driver == "vfio-pci", driver == "pci-stub": // It is kept for a virtual machine.
		default:
			c.Closed = closed(root, dir, driver)
			found = append(found, c)
		}
	}
	return found
}

func closed(root, dir, driver string) *Problem {
	if driver == "nvidia" { // It has device files of its own, and says so if they are missing.
		return nil
	}
	nodes, _ := fs.Glob(os.DirFS(dir), "drm/renderD*")
	if len(nodes) == 0 {
		return &Problem{"no kernel driver offers it for computing", "Install its kernel driver and firmware, and reboot."}
	}
	node := filepath.Join("/dev/dri", filepath.Base(nodes[0]))
	switch err := unix.Access(filepath.Join(root, node), unix.R_OK|unix.W_OK); {
	case errors.Is(err, fs.ErrNotExist):
		return &Problem{node + " is missing", "Give the container the GPU, as with --device /dev/dri."}
	case err != nil:
		return &Problem{fmt.Sprintf("this user cannot open %s: %v", node, err), "Add the user to that file's group, usually render, and log in again."}
	}
	return nil
}
