package main

import "github.com/spf13/cobra"

// framing is how push, pop and tail tell one message from the next.
type framing uint8

const (
	lines framing = iota
	nulEnded
	jsonLines
)

// queueFlags are the flags that push, pop and tail share.
type queueFlags struct{ null, noWait bool }

func (f *queueFlags) register(cmd *cobra.Command, noWait string) {
	cmd.Flags().BoolVarP(&f.null, "null", "z", false, "messages end with a NUL byte, not a newline")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, noWait)
}

func (f *queueFlags) framing(out *output) (framing, error) {
	switch {
	case f.null && out.json:
		return 0, usagef("--null and --json cannot be used together")
	case f.null:
		return nulEnded, nil
	case out.json:
		return jsonLines, nil
	}
	return lines, nil
}

// end returns the byte that follows each message.
func (f framing) end() byte {
	if f == nulEnded {
		return 0
	}
	return '\n'
}
