package item

import (
	"math"

	"github.com/fermata/fermata/store"
	"github.com/fermata/fermata/store/internal/contract"
)

// normalize returns a copy of unit length, or nil for no vector. The cosine of
// two such vectors is their dot product.
func normalize(vector []float32) (unit []float32, err error) {
	if len(vector) > store.MaxDimensions {
		return nil, contract.Invalid("vector has %d dimensions, over the limit of %d", len(vector), store.MaxDimensions)
	}
	length := math.Sqrt(dot(vector, vector))
	if len(vector) > 0 && (length == 0 || math.IsNaN(length) || math.IsInf(length, 0)) {
		return nil, contract.Invalid("vector must be finite and not all zero")
	}
	for _, x := range vector {
		unit = append(unit, float32(float64(x)/length))
	}
	return unit, nil
}

func dot(a, b []float32) (sum float64) {
	b = b[:len(a)]
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}
