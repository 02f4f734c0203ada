# The emulated machine's firmware. It enters Linux by its PVH entry point, so that no emulated time goes to a BIOS,
# a boot loader or decompression. run.sh defines the names in capitals.
	.set rom, 0xf0000
	.set info_in_ram, 0x7000

	.code16
start:	lgdtl %cs:gdt_pointer-start
	mov $1, %eax
	mov %eax, %cr0
	ljmpl $8, $rom+protected-start

	.code32
protected:
	mov $16, %eax
	mov %eax, %ds
	mov %eax, %es
	mov %eax, %ss

	# Bochs loads an image into consecutive blocks of host memory, but maps blocks in the order of their first use.
	mov $KERNEL, %esi
1:	mov (%esi), %eax
	add $4096, %esi
	cmp $INITRD+INITRD_SIZE+4096, %esi
	jb 1b

	# Linux writes to the start info.
	mov $rom+info-start, %esi
	mov $info_in_ram, %edi
	mov $modules-info, %ecx
	rep movsb
	mov $info_in_ram, %ebx
	mov $ENTRY, %eax
	jmp *%eax

	.balign 8
gdt:	.quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdt_pointer:
	.word 23
	.long rom+gdt-start

	.balign 8
info:	.long 0x336ec578, 1, 0, 1 # struct hvm_start_info: magic, version, flags, modules
	.quad rom+modules-start, rom+options-start, 0, rom+memory-start
	.long 2, 0 # entries in the memory map
modules:
	.quad INITRD, INITRD_SIZE, 0, 0
memory:	.quad 0, 0x9f000, 1
	.quad 0x100000, MEMORY-0x100000, 1

options:
	.ascii "console=ttyS1,115200 quiet "
	# A triple fault ends Bochs.
	.ascii "reboot=t panic=-1 "
	# The processor claims AMX, whose state Debian's Bochs lacks, and a faster clock than it has.
	.ascii "clearcpuid=amx_tile tsc_early_khz=50000 tsc=reliable "
	# The rest saves time.
	.ascii "acpi=off pci=off mitigations=off cryptomgr.notests init_on_alloc=0 initcall_blacklist="
	.ascii "trace_eval_init,tracer_init_tracefs,init_kprobe_trace,jent_mod_init,load_system_certificate_list,"
	.asciz "slab_late_init,param_sysfs_builtin_init,bpf_dummy_struct_ops_init,bpf_tcp_ca_kfunc_init"

	.org 0xfff0
	.code16
	jmp start
	.org 0x10000
