// A ggml backend with two devices that libllama takes for CUDA's. They have memory of their own that runs out,
// and work that is pending until it is waited for. ggml's CPU backend does the computing.
//
//   TEST_GPU_MB     the size of each device, such as "600,800"
//   TEST_GPU_BROKEN the error with which the backend finds no device
//   TEST_GPU_FAULT  a file: while it is there, computing aborts as on a CUDA error
//
// Debian installs no header for backends, so this declares the layouts of version 3 of their interface.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct device device;
typedef struct { void *name, *alloc, *alloc_many, *alignment, *unused[4]; device *device; void *context; } memory_type;
typedef struct buffer { void (*free)(struct buffer *); void *rest[]; } buffer;
typedef struct {
    void *guid, *name, *free, *set_later, *get_later, *unused1[3], *wait, *unused2[4], *compute, *unused3[3];
    device *device;
    void *cpu;
} stream;
typedef struct { int version; void *name, *count, *get, *unused, *context; } registry;
struct device {
    void *name, *description, *memory, *type, *properties, *open, *memory_type, *unused1[2], *supports, *reaches, *unused2[4];
    registry *registry;
    void *context;
    // The rest is ours.
    memory_type own;
    int index;
    size_t used;
    int pending, graphs;
};
typedef struct { const char *name, *description; size_t free, total; int type; const char *id; bool abilities[5]; } properties;

void *ggml_backend_cpu_buffer_type(void), *ggml_backend_dev_by_type(int), *ggml_backend_init_by_type(int, const char *);
buffer *ggml_backend_buft_alloc_buffer(void *, size_t);
memory_type *ggml_backend_buffer_get_type(buffer *);
size_t ggml_backend_buffer_get_size(buffer *);
bool ggml_backend_dev_supports_op(void *, void *);
int ggml_backend_graph_compute(void *, void *);
void *ggml_backend_dev_backend_reg(void *), *ggml_backend_reg_get_proc_address(void *, const char *);
void ggml_backend_free(void *), ggml_backend_tensor_get(void *, void *, size_t, size_t);
void ggml_log_internal(int, const char *, ...), ggml_abort(const char *, int, const char *, ...);
int cuInit(unsigned);

enum { CPU = 0, GPU = 1, ERROR = 4, DEVICES = 2 };
static device devices[DEVICES];
static void (*free_on_cpu)(buffer *);

size_t test_gpu_used(int index) { return devices[index].used; }
int test_gpu_graphs(int index) { return devices[index].graphs; }
int test_gpu_pending(void) { return devices[0].pending + devices[1].pending; }

static const char *name(device *d) { return d->index ? "CUDA1" : "CUDA0"; }
static const char *description(device *d) { return "test device"; }
static int type(device *d) { return GPU; }

static void memory(device *d, size_t *free, size_t *total) {
    double mb[DEVICES] = {0};
    if (getenv("TEST_GPU_MB")) sscanf(getenv("TEST_GPU_MB"), "%lf,%lf", &mb[0], &mb[1]);
    *total = mb[d->index] * (1 << 20);
    *free = *total > d->used ? *total - d->used : 0;
}

static void describe(device *d, properties *p) {
    p->name = name(d), p->description = description(d), p->type = GPU;
    memory(d, &p->free, &p->total);
}

static const char *memory_name(memory_type *t) { return name(t->device); }
static size_t alignment(memory_type *t) { return 64; }
static memory_type *own_memory(device *d) { return &d->own; }
static bool reaches(device *d, memory_type *t) { return t == &d->own; }
static bool supports(device *d, void *node) { return ggml_backend_dev_supports_op(ggml_backend_dev_by_type(CPU), node); }

static void release(buffer *b) {
    ggml_backend_buffer_get_type(b)->device->used -= ggml_backend_buffer_get_size(b);
    free_on_cpu(b);
}

static buffer *allocate(memory_type *t, size_t size) {
    size_t free, total;
    memory(t->device, &free, &total);
    if (size > free) {
        ggml_log_internal(ERROR, "cudaMalloc failed: out of memory\n");
        return NULL;
    }
    buffer *b = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    void **field = b->rest; // The type follows the functions, whose number differs between versions.
    while (*field != ggml_backend_cpu_buffer_type()) field++;
    free_on_cpu = b->free, b->free = release, *field = t;
    t->device->used += size;
    return b;
}

static const char *stream_name(stream *s) { return name(s->device); }
static void get_later(stream *s, void *tensor, void *to, size_t at, size_t size) { ggml_backend_tensor_get(tensor, to, at, size); }
static void finish(stream *s) { s->device->pending = 0; }

static void close_stream(stream *s) {
    ggml_backend_free(s->cpu);
    free(s);
}

static int compute(stream *s, void *graph) {
    if (getenv("TEST_GPU_FAULT") && access(getenv("TEST_GPU_FAULT"), F_OK) == 0) {
        ggml_log_internal(ERROR, "CUDA error: unspecified launch failure\n");
        ggml_abort("gpu.c", __LINE__, "CUDA error");
    }
    s->device->pending++, s->device->graphs++;
    return ggml_backend_graph_compute(s->cpu, graph);
}

static stream *open_stream(device *d, const char *params) {
    static uint8_t guid[16] = "tacho test gpu";
    stream *s = malloc(sizeof *s);
    *s = (stream){
        .guid = guid, .name = stream_name, .free = close_stream, .get_later = get_later, .wait = finish, .compute = compute,
        .device = d, .cpu = ggml_backend_init_by_type(CPU, NULL),
    };
    void *cpu = ggml_backend_dev_backend_reg(ggml_backend_dev_by_type(CPU));
    void (*set_threads)(void *, int) = ggml_backend_reg_get_proc_address(cpu, "ggml_backend_set_n_threads");
    set_threads(s->cpu, 1);
    return s;
}

static const char *registry_name(registry *r) { return "CUDA"; }
static size_t count(registry *r) { return getenv("TEST_GPU_BROKEN") ? 0 : DEVICES; }
static device *get(registry *r, size_t index) { return &devices[index]; }

registry *ggml_backend_init(void) {
    static registry r = {.version = 3, .name = registry_name, .count = count, .get = get};
    cuInit(0);
    if (getenv("TEST_GPU_BROKEN")) ggml_log_internal(ERROR, "failed to initialize CUDA: %s\n", getenv("TEST_GPU_BROKEN"));
    for (int i = 0; i < DEVICES; i++) {
        devices[i] = (device){
            .name = name, .description = description, .memory = memory, .type = type, .properties = describe, .open = open_stream,
            .memory_type = own_memory, .supports = supports, .reaches = reaches, .registry = &r, .index = i,
            .own = {.name = memory_name, .alloc = allocate, .alignment = alignment, .device = &devices[i]},
        };
    }
    return &r;
}
