package layout

import (
	"fmt"
	"reflect"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	offptrPath = "github.com/casement/casement/offptr"
	syncPath   = "github.com/casement/casement/sync"
)

var scalarKinds = map[reflect.Kind]Kind{
	reflect.Bool: KindBool, reflect.Int: KindInt, reflect.Uint: KindUint, reflect.Uintptr: KindUintptr,
	reflect.Int8: KindInt8, reflect.Int16: KindInt16, reflect.Int32: KindInt32, reflect.Int64: KindInt64,
	reflect.Uint8: KindUint8, reflect.Uint16: KindUint16, reflect.Uint32: KindUint32, reflect.Uint64: KindUint64,
	reflect.Float32: KindFloat32, reflect.Float64: KindFloat64,
	reflect.Complex64: KindComplex64, reflect.Complex128: KindComplex128,
}

// atomics are the types of sync/atomic that work between processes, each with the kind of number that it holds.
var atomics = []struct {
	typ   reflect.Type
	name  string
	holds Kind
}{
	{reflect.TypeFor[atomic.Int32](), "atomic.Int32", KindInt32},
	{reflect.TypeFor[atomic.Int64](), "atomic.Int64", KindInt64},
	{reflect.TypeFor[atomic.Uint32](), "atomic.Uint32", KindUint32},
	{reflect.TypeFor[atomic.Uint64](), "atomic.Uint64", KindUint64},
	{reflect.TypeFor[atomic.Uintptr](), "atomic.Uintptr", KindUintptr},
	{reflect.TypeFor[atomic.Bool](), "atomic.Bool", KindBool},
}

// flats remembers Flat's answers, in chains that only grow. A chain is chosen by the type's size, which the compiler
// knows, and searched by type assertion, which is one comparison: hashing a reflect.Type costs ten times as much.
var flats [251]atomic.Pointer[flatEntry]

type flatEntry struct {
	key  any // a nil *T, which identifies T
	typ  *Type
	err  error
	next *flatEntry
}

// Flat returns the layout of T, which must be pointer-free. After the first call it allocates nothing.
func Flat[T any]() (*Type, error) {
	var key *T
	chain := &flats[unsafe.Sizeof(*key)%uintptr(len(flats))]
	for {
		first := chain.Load()
		for e := first; e != nil; e = e.next {
			if _, ok := e.key.(*T); ok {
				return e.typ, e.err
			}
		}
		t, err := describe(reflect.TypeFor[T](), inTarget)
		chain.CompareAndSwap(first, &flatEntry{key, t, err, first})
	}
}

// A restriction says why a type must be pointer-free, unless it is anywhere.
type restriction string

const (
	anywhere restriction = ""
	inTarget restriction = "what an offptr points to must be pointer-free"
	inSlice  restriction = "a slice's elements must be pointer-free"
)

// A describer turns basic Go types into Types.
type describer struct {
	root        reflect.Type
	ignoresTags bool
	done        map[reflect.Type]*Type
	targets     []target // put off until the pointer's holder is done, since the holder may be the target
}

type target struct {
	pointer *Type
	rt      reflect.Type
	path    string
}

func newDescriber(root reflect.Type) describer {
	return describer{root: root, done: map[reflect.Type]*Type{}}
}

// describe returns the Type of rt, which must be basic.
func describe(rt reflect.Type, at restriction) (*Type, error) {
	d := newDescriber(rt)
	t, err := d.describeWithTargets(rt, "", at)
	if err != nil {
		return nil, err
	}
	if err := requireFewTypes(rt, t); err != nil {
		return nil, err
	}
	return t, nil
}

func (d *describer) describeWithTargets(rt reflect.Type, path string, at restriction) (*Type, error) {
	t, err := d.describe(rt, path, at)
	for err == nil && len(d.targets) > 0 {
		next := d.targets[0]
		d.targets = d.targets[1:]
		next.pointer.elem, err = d.describe(next.rt, next.path+"->", inTarget)
	}
	return t, err
}

func requireFewTypes(root reflect.Type, t *Type) error {
	if len(t.entries()) > maxTypes {
		return refuse(root, "", fmt.Sprintf("made of more than %d types", maxTypes))
	}
	return nil
}

var longName = fmt.Sprintf("a field's name is longer than %d bytes", maxName)

func refuse(root reflect.Type, path, why string) error {
	return fmt.Errorf("%w %v: %s", ErrUnsupported, root, locate(path, why))
}

func (d *describer) describe(rt reflect.Type, path string, at restriction) (*Type, error) {
	if t := d.done[rt]; t != nil && (t.flat || at == anywhere) {
		return t, nil
	}
	t, why := classify(rt)
	if t == nil {
		return nil, refuse(d.root, path, why)
	}
	if at != anywhere && (t.kind == KindString || t.kind == KindTime || t.kind == KindSlice) {
		return nil, refuse(d.root, path, fmt.Sprintf("%v holds a Go pointer, and %s", rt, at))
	}
	if err := d.parts(t, rt, path, at); err != nil {
		return nil, err
	}
	if err := t.finish(); err != nil {
		return nil, refuse(d.root, path, err.Error())
	}
	t.goType = rt
	d.done[rt] = t
	return t, nil
}

// parts describes what t is made of.
func (d *describer) parts(t *Type, rt reflect.Type, path string, at restriction) (err error) {
	switch {
	case t.kind.pointer():
		d.targets = append(d.targets, target{t, rt.Field(0).Type.Elem().Elem(), path})
	case t.kind == KindSlice:
		t.elem, err = d.describe(rt.Elem(), path+"[]", inSlice)
	case t.kind == KindArray:
		elem := rt.Elem()
		t.count = rt.Len()
		if t.count == 0 { // a marker, such as [0]func(), holds nothing
			elem = reflect.TypeFor[struct{}]()
		}
		if t.count > maxSize {
			return refuse(d.root, path, "more than 2^40 elements")
		}
		t.elem, err = d.describe(elem, path+"[]", at)
	case t.kind == KindStruct:
		for f := range rt.Fields() {
			if len(f.Name) > maxName {
				return refuse(d.root, path, longName)
			}
			ft, err := d.describe(f.Type, path+"."+f.Name, at)
			if err != nil {
				return err
			}
			t.fields = append(t.fields, Field{f.Name, int(f.Offset), ft, isOmitted(f) && !d.ignoresTags})
		}
	}
	return err
}

// classify returns rt's Type without its parts, or else why rt has no Type.
func classify(rt reflect.Type) (t *Type, why string) {
	if k, ok := scalarKinds[rt.Kind()]; ok {
		return &Type{kind: k}, ""
	}
	switch rt.Kind() {
	case reflect.String:
		return &Type{kind: KindString}, ""
	case reflect.Slice:
		return &Type{kind: KindSlice}, ""
	case reflect.Array:
		return &Type{kind: KindArray}, ""
	case reflect.Struct:
		return classifyStruct(rt)
	case reflect.Pointer, reflect.UnsafePointer:
		return nil, fmt.Sprintf("%v is a Go pointer, which means nothing to another process; use an offptr.Ptr", rt)
	}
	return nil, fmt.Sprintf("%v (kind %v) cannot be shared between processes", rt, rt.Kind())
}

// classifyStruct picks out the opaque leaves. It goes by the package that declared the fields, because
// "type Stamp time.Time" has a name and a package of its own but time's private fields.
func classifyStruct(rt reflect.Type) (t *Type, why string) {
	size, declaredIn := int(rt.Size()), ""
	if rt.NumField() > 0 {
		declaredIn = rt.Field(0).PkgPath
	}
	switch {
	case rt.ConvertibleTo(reflect.TypeFor[time.Time]()):
		return &Type{kind: KindTime}, ""
	case declaredIn == "sync" || rt.PkgPath() == "sync":
		return nil, fmt.Sprintf("%v works within one process only; use the Mutex or Event of %s", rt, syncPath)
	case declaredIn == "sync/atomic":
		for _, a := range atomics {
			// Bool and Uint32 have the same fields, so a redefinition of either counts as Uint32.
			if rt == a.typ || rt.PkgPath() != declaredIn && rt.ConvertibleTo(a.typ) {
				return &Type{kind: KindOpaque, name: a.name, size: size}, ""
			}
		}
		return nil, fmt.Sprintf("%v holds a Go pointer; use an offptr.Atomic", rt)
	case rt.PkgPath() == syncPath && (rt.Name() == "Event" || rt.Name() == "Mutex"):
		return &Type{kind: KindOpaque, name: "sync." + rt.Name(), size: size}, ""
	case declaredIn == syncPath && rt.PkgPath() != syncPath && rt.Name() != "":
		return nil, fmt.Sprintf("%v redefines a type of %s; embed that type instead", rt, syncPath)
	case declaredIn == offptrPath && isTargetMarker(rt.Field(0)):
		return &Type{kind: pointerKind(rt)}, ""
	}
	return &Type{kind: KindStruct, size: size}, ""
}

func isTargetMarker(f reflect.StructField) bool {
	return f.Name == "_" && f.Type.Kind() == reflect.Array && f.Type.Len() == 0 && f.Type.Elem().Kind() == reflect.Pointer
}

// pointerKind tells offptr's types apart by shape, since a redefined type has lost its name: only
// Ptr holds a plain "off".
func pointerKind(rt reflect.Type) Kind {
	switch {
	case rt.Size() == 16:
		return KindSlicePtr
	case rt.NumField() == 2 && rt.Field(1).Name == "off" && rt.Field(1).Type.Kind() == reflect.Uint64:
		return KindPtr
	}
	return KindAtomicPtr
}
