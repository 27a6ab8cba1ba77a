package probe

import (
	"io/fs"
	"path"
	"strings"
)

// reportsFreePages looks among Linux's virtio devices for a balloon that tells the hypervisor which pages are free.
func reportsFreePages(devices fs.FS) bool {
	const balloon, reporting = "0x0005", 5 // VIRTIO_ID_BALLOON and VIRTIO_BALLOON_F_REPORTING
	found, _ := fs.ReadDir(devices, ".")
	for _, device := range found {
		id, _ := fs.ReadFile(devices, path.Join(device.Name(), "device"))
		bits, _ := fs.ReadFile(devices, path.Join(device.Name(), "features")) // a digit for each bit, the lowest first
		if strings.TrimSpace(string(id)) == balloon && len(bits) > reporting && bits[reporting] == '1' {
			return true
		}
	}
	return false
}
