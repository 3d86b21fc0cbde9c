package layout

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"unsafe"
)

// An extender turns any supported Go type into a Type. For the type and each of its parts, the
// first rule that fits wins:
//
//  1. A basic type is left to a describer.
//  2. A pointer is followed.
//  3. A type with MarshalBinary and UnmarshalBinary of its own uses them.
//  4. A slice, array, map or struct goes part by part.
type extender struct {
	root         reflect.Type
	values, keys describer
	done         map[use]*Type
	referents    []referent // put off until their holder is done, since a referent may be the holder itself
}

// A use is a Go type and its surroundings, which together decide its Type.
type use struct {
	rt reflect.Type
	surroundings
}

type surroundings struct {
	role       role
	unexported bool // the nearest field around the type is unexported
}

type role uint8

const (
	inValue role = iota
	// A Go map's key ignores the tag that omits a field, or else distinct keys would merge.
	inMapKey
	// A container's key also ignores marshalers, which need not give equal bytes for equal keys.
	inKey
)

// A referent is what a reference leads to.
type referent struct {
	into **Type
	use
	path string
}

// describeAny returns the Type of a value or a key, basic or extended.
func describeAny(rt reflect.Type, as role) (*Type, error) {
	x := extender{root: rt, values: newDescriber(rt), keys: newDescriber(rt), done: map[use]*Type{}}
	x.keys.ignoresTags = true
	t, err := x.describe(use{rt, surroundings{role: as}}, "")
	for i := 0; err == nil && i < len(x.referents); i++ {
		next := x.referents[i]
		*next.into, err = x.describe(next.use, next.path)
	}
	if err != nil {
		return nil, err
	}
	return t, requireFewTypes(rt, t)
}

func (x *extender) describe(u use, path string) (*Type, error) {
	if t := x.done[u]; t != nil {
		return t, nil
	}
	t, err := x.describeAnew(u, path)
	x.done[u] = t
	return t, err
}

func (x *extender) describeAnew(u use, path string) (*Type, error) {
	basic := &x.values
	if u.role != inValue {
		basic = &x.keys
	}
	if _, err := describe(u.rt, anywhere); err == nil { // a failure would leave the shared describer half done
		return basic.describeWithTargets(u.rt, path, anywhere)
	}
	t, why := classifyExtended(u)
	if t == nil {
		return nil, refuse(x.root, path, why)
	}
	if t.kind.pointer() { // an offptr is not basic only if its target is at fault, and this reports why
		return basic.describeWithTargets(u.rt, path, anywhere)
	}
	t.goType, t.size = u.rt, int(u.rt.Size())
	if err := x.parts(t, u, path); err != nil {
		return nil, err
	}
	if err := t.finish(); err != nil {
		return nil, refuse(x.root, path, err.Error())
	}
	return t, nil
}

// parts describes what t is made of.
func (x *extender) parts(t *Type, u use, path string) (err error) {
	later := func(into **Type, rt reflect.Type, at surroundings, step string) {
		x.referents = append(x.referents, referent{into, use{rt, at}, path + step})
	}
	switch t.kind {
	case KindGoPointer:
		later(&t.elem, u.rt.Elem(), surroundings{}, "")
	case KindNestedSlice:
		later(&t.elem, u.rt.Elem(), u.surroundings, "[]")
	case KindMap:
		t.spareEntries, t.common = new(sync.Pool), commonMaps[reflect.MapOf(u.rt.Key(), u.rt.Elem())]
		later(&t.key, u.rt.Key(), surroundings{role: inMapKey}, "[key]")
		later(&t.elem, u.rt.Elem(), surroundings{}, "[]")
	case KindArray:
		t.count = u.rt.Len()
		t.elem, err = x.describe(use{u.rt.Elem(), u.surroundings}, path+"[]")
	case KindPackedStruct:
		for f := range u.rt.Fields() {
			if f.Name == "_" || f.Type.Size() == 0 || u.role == inValue && isOmitted(f) {
				continue
			}
			if len(f.Name) > maxName {
				return refuse(x.root, path, longName)
			}
			ft, err := x.describe(use{f.Type, surroundings{u.role, !f.IsExported()}}, path+"."+f.Name)
			if err != nil {
				return err
			}
			t.fields = append(t.fields, Field{Name: f.Name, Offset: int(f.Offset), Type: ft})
		}
	}
	return err
}

// classifyExtended is classify for a type that is not basic.
func classifyExtended(u use) (t *Type, why string) {
	const advice = "; tag the field `casement:\"-\"` to leave it out, or use a codec"
	rt := u.rt
	isReference := rt.Kind() == reflect.Pointer || rt.Kind() == reflect.Map
	switch name, isStandard := marshalerName(rt); {
	case rt == reflect.TypeFor[netip.Addr]():
		return &Type{kind: KindAddr}, ""
	case rt == reflect.TypeFor[netip.AddrPort]():
		return &Type{kind: KindAddrPort}, ""
	case hasOwnMarshalers(rt) && (u.role != inKey || isStandard):
		return &Type{kind: KindMarshaler, name: name}, ""
	case u.role == inKey && (isReference || rt.Kind() == reflect.Interface || rt.Kind() == reflect.Chan):
		return nil, fmt.Sprintf("%v cannot be part of a key", rt)
	case isReference && u.unexported:
		return nil, fmt.Sprintf("%v is unexported, and only exported pointers and maps are followed%s", rt, advice)
	case rt.Kind() == reflect.Pointer:
		return &Type{kind: KindGoPointer}, ""
	case rt.Kind() == reflect.Map:
		return &Type{kind: KindMap}, ""
	}
	t, why = classify(rt)
	switch {
	case t == nil && u.role == inValue:
		why += advice
	case t == nil:
	case t.kind == KindSlice:
		t.kind = KindNestedSlice
	case t.kind == KindStruct:
		t.kind = KindPackedStruct
	}
	return t, why
}

// A marshaler is an encoding.BinaryMarshaler and an encoding.BinaryUnmarshaler.
type marshaler interface {
	MarshalBinary() ([]byte, error)
	UnmarshalBinary(data []byte) error
}

func hasMarshalers(rt reflect.Type) bool {
	both := reflect.TypeFor[marshaler]()
	return rt.Implements(both) || reflect.PointerTo(rt).Implements(both)
}

// hasOwnMarshalers reports whether a type has both methods itself. It is false if the methods may
// come from an embedded field, since they would then know nothing of the other fields.
func hasOwnMarshalers(rt reflect.Type) bool {
	if rt.Kind() == reflect.Pointer || rt.Kind() == reflect.Interface || !hasMarshalers(rt) {
		return false
	}
	if rt.Kind() == reflect.Struct {
		for f := range rt.Fields() {
			if f.Anonymous && hasMarshalers(f.Type) {
				return false
			}
		}
	}
	return true
}

// The marshalers of the standard library whose bytes the format describes.
const (
	NamePrefix = "netip.Prefix"
	NameURL    = "url.URL"
)

// marshalerName returns the name under which a marshaler is recorded. The name has no package, so
// that two programs may each declare the type. It has no type arguments either.
func marshalerName(rt reflect.Type) (name string, isStandard bool) {
	switch rt.PkgPath() + "." + rt.Name() {
	case "net/" + NamePrefix:
		return NamePrefix, true
	case "net/" + NameURL:
		return NameURL, true
	}
	name, _, _ = strings.Cut(rt.Name(), "[")
	return name, false
}

// valueAt returns the t at v. The result can be set, even in an unexported field.
func (t *Type) valueAt(v unsafe.Pointer) reflect.Value { return reflect.NewAt(t.goType, v).Elem() }

// marshalerAt returns the methods of the t at v.
func (t *Type) marshalerAt(v unsafe.Pointer) marshaler {
	return reflect.NewAt(t.goType, v).Interface().(marshaler)
}
