package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/sys"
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

// kindFilter says whether a command takes the objects of a kind, which may be nil.
type kindFilter func(object.Kind) bool

func anyKind(object.Kind) bool { return true }

func only(kind object.Kind) kindFilter { return func(k object.Kind) bool { return k == kind } }

// completeObjects completes a segment, and then any number of its objects.
func completeObjects(takes kindFilter) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return completeSegments(cmd, args, typed)
		}
		var found []string
		for name, kind := range objectsOf(args[0]) {
			if takes(kind) && strings.HasPrefix(name, typed) && !slices.Contains(args[1:], name) {
				found = append(found, name)
			}
		}
		slices.Sort(found)
		return offer(found)
	}
}

// completeObject completes a segment, and then one of its objects.
func completeObject(takes kindFilter) cobra.CompletionFunc { return completeUpTo(1, takes) }

// completeUpTo completes a segment, and then so many of its objects.
func completeUpTo(objects int, takes kindFilter) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > objects {
			return offer(nil)
		}
		return completeObjects(takes)(cmd, args, typed)
	}
}

// offer leaves out names that would steer the terminal, and names that a shell
// might expand: anyone can make a file in /dev/shm, and cobra's scripts use eval.
func offer(found []string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(found, func(name string) bool {
		return shown(name) != name || strings.ContainsAny(name, "$`\\\"';&|<>()")
	}), cobra.ShellCompDirectiveNoFileComp
}
