package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
)

func completeDir(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return offer(nil)
	}
	return nil, cobra.ShellCompDirectiveFilterDirs
}

func completeSegments(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if strings.Contains(typed, "/") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	found, _, _ := findSegments(sys.SharedDir, typed)
	return offer(slices.DeleteFunc(found, func(name string) bool { return slices.Contains(args, name) }))
}

func completeSegment(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return offer(nil)
	}
	return completeSegments(cmd, args, typed)
}

// completeObject completes a segment and then an object of one kind, or of any if that is nil.
func completeObject(kind object.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) != 1 {
			return completeSegment(cmd, args, typed)
		}
		var found []string
		_ = look(args[0], func(s *segment.Segment) error { // the command itself will say what is wrong
			return object.Of(s).Directory.Each(func(e object.Entry, _ *ioffptr.Guard) {
				if (kind == nil || e.Kind() == kind) && strings.HasPrefix(e.Name(), typed) {
					found = append(found, e.Name())
				}
			})
		})
		slices.Sort(found)
		return offer(found)
	}
}

// offer leaves out names that would steer the terminal, and those that a shell
// might expand: anyone can make a file in /dev/shm, and cobra's scripts use eval.
func offer(found []string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(found, func(name string) bool {
		return shown(name) != name || strings.ContainsAny(name, "$`\\\"';&|<>()")
	}), cobra.ShellCompDirectiveNoFileComp
}
