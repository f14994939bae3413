import gc

import numpy as np
import pytest

import microrpc

SHAPES = """
typedef struct { int16_t x; float y; } point;
struct box {
    point corner;
    uint8_t grid[2][3];
    char name[6];
    union { uint32_t word; uint8_t bytes[4]; };
    unsigned ready : 1; int level : 5; uint64_t wide : 40;
    const float *weights;
    struct box *next;
};
float weigh(const struct box *b) {
    return b->corner.y + b->grid[1][2] + b->level + b->weights[1] + b->bytes[1];
}
void change(struct box *b) { b->level = -16; b->wide = 1ull << 39; b->corner.x = 9; b->next = b; }
point shift(point p, int by) { p.x += by; return p; }
void swap_all(point *points, int n) { while (n--) points[n] = (point){points[n].y, points[n].x}; }
typedef struct { float a, b, c; } triple;
typedef struct __attribute__((packed)) { uint8_t tag; uint32_t value; } tight;
triple spread(triple t, tight u) { return (triple){t.c, t.a, u.value}; }
"""


def test_fields_of_every_kind_are_written_and_read(load):
    module = load(SHAPES)
    box = module.new("box", corner={"y": 0.5}, grid=[[0, 0, 0], [0, 0, 10]], name="abc", level=-3)
    box.weights, box.word, box.ready = [0, 100], 0x0200, 1
    assert module.weigh(box) == 0.5 + 10 - 3 + 100 + 2
    module.change(box)
    assert (box.ready, box.level, box.wide, box.corner.x) == (1, -16, 1 << 39, 9)
    assert (box.name.string(), box.next.next.level, box.weights[1]) == ("abc", -16, 100)
    box.corner.y, box.grid[1][2], box.next = 1.5, 20, None
    assert (module.weigh(box), box.next) == (1.5 + 20 - 16 + 100 + 2, None)
    assert np.asarray(box.grid).tolist() == [[0, 0, 0], [0, 0, 20]]


def test_a_field_takes_only_what_fits(load):
    module = load(SHAPES)
    box = module.new("struct box")
    for name, value, error in [
        ("level", 16, OverflowError),
        ("ready", -1, OverflowError),
        ("name", "sixsix", ValueError),
        ("weights", np.zeros(2), TypeError),
        ("next", module.new("point"), TypeError),
        ("levle", 1, AttributeError),
    ]:
        with pytest.raises(error, match=name):
            setattr(box, name, value)
    assert not any(bytes(box))
    with pytest.raises(ValueError, match="mean 'point'"):
        module.new("pointt")
    with pytest.raises(TypeError, match="no field 'z'"):
        module.new("point", z=1)


def test_an_empty_slice_has_room_for_nothing(load):
    box = load(SHAPES).new("box")
    box.name[6:] = b""
    with pytest.raises(ValueError, match="empty"):
        box.name[6:] = b"spill"
    assert not any(bytes(box))


def test_structs_go_and_return_by_value(load):
    module = load(SHAPES)
    start = module.new("point", x=1, y=2)
    moved = module.shift(module.shift(start, 10), 100)
    assert (start.x, moved.x, moved.y, module.shift({"x": 5}, 1).x) == (1, 111, 2, 6)
    spread = module.spread((1, 2, 3), {"tag": 1, "value": 70000})
    assert (spread.a, spread.b, spread.c) == (3, 1, 70000)


@pytest.mark.parametrize("aligned", [False, True])
def test_a_structured_array_is_an_array_of_structs(load, mcu, aligned):
    module = load(SHAPES)
    points = np.array([(1, 2), (3, 4)], np.dtype([("x", "i2"), ("y", "f4")], align=aligned))
    module.swap_all(points, 2)
    assert points.tolist() == [(2, 1), (4, 3)]
    tensor = mcu.array(points.astype(module.dtype("point")))
    module.swap_all(tensor, 1)
    assert tensor.numpy().tolist() == [(1, 2), (4, 3)]
    with pytest.raises(TypeError, match="'points' of swap_all"):
        module.swap_all(np.zeros(2, [("y", "i2"), ("x", "f4")]), 2)


def test_globals_are_read_written_and_passed_by_address(load):
    module = load("""
        int counter = 41; const double pi = 3.25; int16_t table[3] = {1, 2, 3}; int zero;
        struct { int gain; } config = {5};
        const char *greeting = "hi";
        int bump(int *p) { return ++*p; }
        int look(const int16_t *t) { return t[2] * config.gain + counter; }
    """)
    assert (module.bump(module.counter), module.counter.value, module.zero.value) == (42, 42, 0)
    assert (module.pi.value, module.greeting.value, module.table.value.tolist()) == (
        3.25,
        "hi",
        [1, 2, 3],
    )
    module.counter.value, module.table.value, module.config.gain = 100, [4, 5, 6], 2
    module.table[2] += 1
    assert (module.look(module.table), module.config.value.gain) == (114, 2)
    with pytest.raises(TypeError, match="const"):
        module.pi.value = 3
    with pytest.raises(AttributeError, match=r"counter\.value"):
        module.counter = 1
    with pytest.raises(TypeError, match="needs int"):
        module.bump(module.table)


KEEPER = """
typedef struct { int n; struct { const int32_t *taps; } inner; } filter;
filter shared;
void init(filter *f, const int32_t *taps, int n) { f->inner.taps = taps + 1; f->n = n; }
int tap(const filter *f) { return *f->inner.taps; }
filter make(const int32_t *taps) { return (filter){1, {taps + 1}}; }
"""


def test_a_buffer_that_a_struct_is_left_pointing_into_lives_as_long_as_the_struct(load, mcu):
    module = load(KEEPER)
    free = mcu.cpu().free_bytes
    state = module.new("filter")
    module.init(module.shared, [0, 3], 2)
    for taps in (np.array([0, 1], "i4"), [0, 1], mcu.array(np.array([0, 1], "i4"))):
        module.init(state, taps, 2)
    made = module.make([0, 2])
    del taps
    gc.collect()
    litter = [mcu.array(np.full(4, -1, "i4")) for _ in range(8)]
    assert module.tap.map([state, made, module.shared]) == [1, 2, 3]
    del litter, made
    assert (
        free - mcu.cpu().free_bytes <= 2 * 32
    )  # one struct, and two buffers: not the earlier ones
    module.init(module.shared, None, 0)
    del state
    assert mcu.cpu().free_bytes == free


def test_a_buffer_is_kept_by_a_struct_that_c_made_or_reached_through_another(load, mcu):
    module = load("""
        #include <stdlib.h>
        typedef struct { const int32_t *taps; } filter;
        typedef struct { filter *inner; } chain;
        filter *create(const int32_t *taps) {
            filter *f = malloc(sizeof *f);
            f->taps = taps;
            return f;
        }
        void init(chain *c, const int32_t *taps) { c->inner->taps = taps; }
        int tap(const filter *f) { return *f->taps; }
    """)
    made, chain = module.create([1]), module.new("chain", inner=module.new("filter"))
    module.init(chain, [2])
    litter = [mcu.array(np.full(4, -1, "i4")) for _ in range(8)]
    assert module.tap.map([made, chain.inner]) == [1, 2]
    assert len(litter) == 8


def test_arrays_inside_lists_and_dicts_are_copied_back_and_guarded(load):
    module = load("""
        typedef struct { float *out; } job;
        void mix(float **channels, int i) { channels[0][i] = channels[1][0]; }
        void run(job j) { *j.out = 9; }
    """)
    left, right = np.zeros(2, "f4"), np.full(2, 7, "f4")
    module.mix([left, right], 1)
    module.run({"out": right})
    assert (left.tolist(), right.tolist()) == ([0, 7], [9, 7])
    with pytest.raises(microrpc.DeviceFault, match="past the 2 elements"):
        module.mix([left, right], 2)


def test_an_array_in_two_lists_keeps_what_c_wrote_to_either(load):
    module = load("void twice(float **out, float **in) { **out = 2 * **in; }")
    samples = np.ones(1, "f4")
    module.twice([samples], [samples])
    assert samples.tolist() == [2]


def test_packing_that_moves_no_field_is_still_passed_right(load):
    module = load("""
        typedef struct { uint64_t time; uint32_t a, b; } natural;
        #pragma pack(1)
        typedef struct { uint64_t time; uint32_t a, b; } packed;
        uint32_t of_natural(int i, natural r) { return r.a + i; }
        uint32_t of_packed(int i, packed r) { return r.a + i; }
    """)
    assert module.of_natural(1, (5, 7, 9)) == module.of_packed(1, (5, 7, 9)) == 8


def test_out_parameters_opaque_handles_and_long_tails(load):
    module = load("""
        #include <stdlib.h>
        struct secret;
        typedef struct { int n; int items[]; } list;
        typedef struct { _Alignas(64) char c; } aligned;
        int create(struct secret **out) { *out = malloc(4); return *(int *)*out = 7; }
        int reveal(struct secret *s) { return *(int *)s; }
        void count(list *l) { for (int i = 0; i < l->n; i++) l->items[i] = i; }
        int misalignment(aligned *a) { volatile uintptr_t at = (uintptr_t)a; return at % 64; }
    """)
    handle = module.new("secret *")
    assert module.create(handle) == module.reveal(handle.value) == 7
    with pytest.raises(TypeError, match="size of secret"):
        module.new("secret")
    numbers = module.new("list", 12, n=3)
    module.count(numbers)
    assert numbers.items[:3].tolist() == [0, 1, 2]
    with pytest.raises(IndexError):
        numbers.items[3] = 1
    assert module.misalignment.map([module.new("aligned") for _ in range(4)]) == [0] * 4


def test_values_go_stale_with_their_memory_and_stay_in_their_session(load, mcu, write):
    module = load(KEEPER)
    state = module.new("filter")
    with microrpc.connect("native") as other, pytest.raises(ValueError, match="another session"):
        other.load_module(write("other.c", "void take(void *p) {}")).take(state)
    mcu.clear()
    for use in (lambda: state.n, lambda: module.shared.n, lambda: module.tap(state)):
        with pytest.raises(microrpc.StaleHandle, match="clear"):
            use()


def soil(session):
    """Overwrite what was freed last."""
    return [session.array(np.full(16, 0x55, "u1")) for _ in range(16)]


def test_each_mention_of_an_array_in_a_list_or_a_struct_is_a_copy_of_its_own(load):
    module = load("""
        typedef struct { int32_t *a, *b; } two;
        int poke(two *t) { *t->a = 1; *t->b = 2; return *t->a; }
        int rows(int32_t **r) { return ++*r[0] + ++*r[1] + ++*r[2]; }
    """)
    zeros = np.zeros(4, "i4")
    assert module.poke(module.new("two", a=zeros, b=zeros)) == 1
    assert module.rows([zeros] * 3) == 3


def test_a_returned_pointer_keeps_what_it_reached_through_several_structs(load, mcu):
    module = load("""
        typedef struct { const int32_t *w; } inner; typedef struct { inner *i; } outer;
        const int32_t *deep(const outer *o) { return o->i->w; }
    """)
    pointer = module.deep({"i": module.new("inner", w=[7])})
    assert soil(mcu)
    assert pointer[0] == 7


def test_what_a_nested_dict_points_to_returns_without_the_collector(load, mcu):
    module = load("""
        typedef struct { const int32_t *w; } inner; typedef struct { inner *i; } outer;
        int first(const outer *o) { return *o->i->w; }
    """)
    before = mcu.cpu().free_bytes
    gc.disable()
    try:
        assert module.first({"i": {"w": mcu.zeros(100, "i4")}}) == 0
        assert mcu.cpu().free_bytes == before
    finally:
        gc.enable()


@pytest.mark.parametrize(("array", "index"), [([7, 7], 0), (np.full(2, 7, "i4"), 2)])
def test_what_c_stored_in_a_struct_outlives_a_faulty_output(load, mcu, array, index):
    module = load("""
        typedef struct { int32_t *kept; } holder;
        void keep(holder *h, int32_t *p, int i) { h->kept = p; p[i] = 9; }
    """)
    holder = module.new("holder")
    with pytest.raises(microrpc.DeviceFault):
        module.keep(holder, array, index)
    assert soil(mcu)
    assert holder.kept[1] == 7


def test_a_struct_has_the_name_of_its_innermost_typedef_in_every_file(mcu, write):
    write("t.h", "typedef struct { int v; } base_t; typedef volatile base_t handle_t;")
    a = write("a.c", '#include "t.h"\nvoid init(handle_t *h) { h->v = 4; }')
    b = write("b.c", '#include "t.h"\nint get(const base_t *h) { return h->v; }')
    module = mcu.load_module([a, b])
    module.init(handle := module.new("handle_t"))
    assert module.get(handle) == 4


def test_a_global_pointer_is_iterated_by_index(load):
    module = load("typedef int maß; maß table[] = {1, 2, 3}, *first = table;")
    assert [item for _, item in zip(range(3), module.first, strict=False)] == [1, 2, 3]
    assert module.dtype("maß") == "i4"
