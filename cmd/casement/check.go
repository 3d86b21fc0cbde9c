package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/casement/casement/segment"
)

func newCheck(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "check NAME",
		Short: "Verify a segment's heap and containers",
		Long: `Verify the heap and every container, and say what is wrong and where.

The status is 0 if the segment is sound and 5 if it is damaged. If it changes
too much to be checked, the status is 4: try again when it is quieter.`,
		Example:           `  casement check jobs`,
		Args:              arguments(cobra.ExactArgs(1)),
		ValidArgsFunction: completeSegment,
		RunE:              func(_ *cobra.Command, args []string) error { return check(out, args[0]) },
	}
}

type verdict struct {
	Name   string `json:"name"`
	Result string `json:"result"`
	Error  string `json:"error,omitempty"`
}

func check(out *output, name string) error {
	finding := look(name, (*segment.Segment).Check)
	result, judged := map[int]string{statusOK: "ok", statusBusy: "busy", statusCorrupt: "corrupt"}[statusOf(finding)]
	var err error
	switch {
	case out.json && finding == nil:
		err = printJSON(verdict{name, result, ""})
	case out.json && judged:
		err = printJSON(verdict{name, result, finding.Error()})
	case finding == nil:
		_, err = fmt.Printf("%s: %s\n", shown(name), result)
	}
	if finding != nil {
		return finding
	}
	return err
}
