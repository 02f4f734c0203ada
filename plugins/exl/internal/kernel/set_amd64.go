package kernel

import "golang.org/x/sys/cpu"

func accelerated() (sets []*Set) {
	// Every processor with AVX2 and FMA also has F16C.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	if cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VNNI {
		sets = append(sets, &Set{Name: "avx512", Label: "AVX-512", products: productsAVX512, vectors: &vectorsAVX2, pages: pagesAVX2})
	}
	return append(sets, &Set{Name: "avx2", Label: "AVX2", products: productsAVX2, vectors: &vectorsAVX2, pages: pagesAVX2})
}
