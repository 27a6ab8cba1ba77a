package wire

// An entry of the log is one command, which is the body of a request, or a pack: the byte Pack and then the frames
// of several commands.

// maxPack is the size at which a pack takes no more commands. It is far below every library's limit on an entry.
const maxPack = 256 << 10

// Packer puts commands into as few entries as it can. It reuses its memory from call to call.
type Packer struct {
	data    []byte
	entries [][]byte
}

// Pack returns entries that hold the commands in order. They are valid until the next call. A command that would be
// alone in a pack is an entry by itself.
func (p *Packer) Pack(cmds [][]byte) [][]byte {
	p.data, p.entries = p.data[:0], p.entries[:0]
	for len(cmds) > 0 {
		n := 1
		for size := len(cmds[0]); n < len(cmds) && size+4+len(cmds[n]) <= maxPack; n++ {
			size += 4 + len(cmds[n])
		}
		entry := cmds[0]
		if n > 1 {
			start := len(p.data)
			p.data = append(p.data, byte(Pack))
			for _, cmd := range cmds[:n] {
				p.data = append(le.AppendUint32(p.data, uint32(len(cmd))), cmd...)
			}
			entry = p.data[start:]
		}
		p.entries, cmds = append(p.entries, entry), cmds[n:]
	}
	return p.entries
}

// Unpack appends the commands of an entry to cmds. They point into the entry.
func Unpack(cmds [][]byte, entry []byte) ([][]byte, error) {
	if len(entry) == 0 || entry[0] != byte(Pack) {
		return append(cmds, entry), nil
	}
	cmds, used, err := Split(cmds, entry[1:], MaxRequest)
	if err == nil && (used == 0 || used < len(entry)-1) {
		err = ErrMalformed
	}
	return cmds, err
}
