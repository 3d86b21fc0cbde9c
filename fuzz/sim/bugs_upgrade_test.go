//go:build sim

package sim_test

func init() {
	const pkg = "internal/upgrade"
	plantedBugs = append(plantedBugs, []plantedBug{
		{
			name: "stage-before-image", file: pkg + "/replace.go",
			old: "var next stage",
			new: "var next stage; setStage(f.mem, stageOf(copying, 32))",
			pkg: pkg, test: "Kill/upgrade/two",
		},
		{
			name: "stage-overwritten-by-copy", file: pkg + "/replace.go",
			old: "max(e.At, versionAt+shm.WordSize)",
			new: "e.At",
			pkg: pkg, test: "Kill/upgrade/resume",
		},
		{
			name: "final-stage-before-cut", file: pkg + "/replace.go",
			old: "if err := file.Truncate(int64(final.size())); err != nil {",
			new: `_ = withMapping(file, sys.Extent{Size: final.size()}, func(mem shm.Memory) error { setStage(mem, final.stage()); return nil })
				if err := file.Truncate(int64(final.size())); err != nil {`,
			pkg: pkg, test: "Kill/upgrade/resume",
		},
		{
			name: "stale-image-kept", file: pkg + "/replace.go",
			old: "if err := f.discardImage(); err != nil {",
			new: "if err := error(nil); err != nil {",
			pkg: pkg, test: "Kill/upgrade/two",
		},
		{
			name: "turn-not-awaited", file: pkg + "/turn.go",
			old: "return isOurs, err\n\t\t}\n\t\tif held",
			new: "return isOurs, err\n\t\t} else {\n\t\treturn true, nil\n\t\t}\n\t\tif held",
			pkg: pkg, test: "Preempt/upgrade/two",
		},
		{
			name: "attached-peer-ignored", file: pkg + "/replace.go",
			old: "if !isAlone {",
			new: "if !isAlone && false {",
			pkg: pkg, test: "Preempt/upgrade/joiner",
		},
		{
			name: "fence-after-stage", file: pkg + "/replace.go",
			old: "f.fence(f.mem)\n\tsetStage(f.mem, next)",
			new: "setStage(f.mem, next)\n\tf.fence(f.mem)",
			pkg: pkg, test: "Kill/upgrade/late-joiner",
		},
		{
			name: "image-not-fenced", file: pkg + "/replace.go",
			old: "f.fence(mem)",
			new: "",
			pkg: pkg, test: "Preempt/upgrade/joiner",
		},
	}...)
}
