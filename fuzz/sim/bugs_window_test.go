//go:build sim

package sim_test

func init() {
	const pkg = "window/internal/node"
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "one-slot-for-all-rounds", file: pkg + "/allgather.go",
			old: "a.buffers[2*i+int(a.round%2)]",
			new: "a.buffers[2*i]",
			pkg: pkg, test: "Preempt/barrier/two",
		},
		{
			name: "last-arrival-wakes-nobody", file: pkg + "/allgather.go",
			old: "a.records[0].arrived.Notify()",
			new: "",
			pkg: pkg, test: "Preempt/barrier/two",
		},
		{
			name: "dead-member-awaited", file: pkg + "/allgather.go",
			old: "livenessChecks = maxLivenessChecks",
			new: "",
			pkg: pkg, test: "Kill/barrier/two",
		},
		{
			name: "reader-does-not-look-again", file: pkg + "/lock.go",
			old: "if c.writer.Load()&ownerBits != 0 {\n\t\t\tc.dropReader",
			new: "if false {\n\t\t\tc.dropReader",
			pkg: pkg, test: "Preempt/lock/w-r",
		},
		{
			name: "dead-writer-not-reported", file: pkg + "/lock.go",
			old: "c.writer.SetBits(held)",
			new: "",
			pkg: pkg, test: "Kill/lock/w-w",
		},
		{
			name: "dead-reader-awaited", file: pkg + "/lock.go",
			old: "c.dropReader(member)\n\t\t\t}",
			new: "}",
			pkg: pkg, test: "Kill/lock/w-r",
		},
	}...)
}
