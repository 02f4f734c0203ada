package sdk

import (
	"fmt"
	"reflect"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// filled returns a T with every field set, so that a field which a conversion forgets shows.
func filled[T any]() (value T) {
	n := 0
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		n++
		switch v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem(); {
		case v.CanInt():
			v.SetInt(int64(n))
		case v.CanUint():
			v.SetUint(uint64(n))
		case v.CanFloat():
			v.SetFloat(float64(n) + 0.5)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.Kind() == reflect.String, v.Kind() == reflect.Interface:
			v.Set(reflect.ValueOf(fmt.Sprint("text ", n)))
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case v.Kind() == reflect.Map:
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(key)
			fill(element)
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(key, element)
		default:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		}
	}
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func crosses[T any, M proto.Message](t *testing.T, to func(T) M, from func(M) T) {
	t.Helper()
	var empty T
	for _, value := range []T{filled[T](), empty} {
		data, err := proto.Marshal(to(value))
		require.NoError(t, err)
		received := to(empty)
		require.NoError(t, proto.Unmarshal(data, received))
		require.Equal(t, value, from(received))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryFieldCrosses(t *testing.T) {
	crosses(t, fieldToWire, fieldFromWire)
	crosses(t, infoToWire, infoFromWire)
	crosses(t, statsToWire, statsFromWire)
	crosses(t, scoringToWire, scoringFromWire)
	crosses(t, embedRequestToWire, embedRequestFromWire)
	crosses(t, embeddingsToWire, embeddingsFromWire)
	crosses(t, rerankRequestToWire, rerankRequestFromWire)
	crosses(t, rankingToWire, rankingFromWire)
	crosses(t, resultToWire, resultFromWire)
	require.Equal(t, filled[ModelSpec](), specFromWire(must(specToWire(filled[ModelSpec]()))))
	for _, r := range []Request{filled[Request](), {}} {
		require.Equal(t, r, *requestFromWire(requestToWire(&r)))
	}
	for _, e := range []Event{filled[Started](), filled[Progress](), filled[Scored](), filled[Delta](), Started{Cached: Some(0)}, Started{}, Delta{}} {
		require.Equal(t, e, eventFromWire(eventToWire(e)))
	}
	require.Nil(t, eventFromWire(eventToWire(nil)), "an unknown event is skipped")
	e := filled[Error]()
	require.Equal(t, &e, errorFromWire(status.Convert(errorToWire(&e))))
}
