package kernel

import "github.com/tacho/tacho/plugins/internal/cpu/isa"

func accelerated() (sets []*Set) {
	if !isa.AVX2.Runs() {
		return nil
	}
	if isa.AVX512.Runs() {
		wide := Set{Name: "avx512", Label: "AVX-512", ISA: isa.AVX512, products: productsAVX512, vectors: &vectorsAVX2}
		if isa.HasVBMI() {
			bytes := wide
			bytes.Name, bytes.Label, bytes.bytes = "avx512vbmi", "AVX-512 VBMI", bytesAVX512
			sets = append(sets, &bytes)
		}
		sets = append(sets, &wide)
	}
	return append(sets, &Set{Name: "avx2", Label: "AVX2", ISA: isa.AVX2, products: productsAVX2, vectors: &vectorsAVX2})
}
