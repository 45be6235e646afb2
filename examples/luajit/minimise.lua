-- Minimises an energy by gradient descent, through LuaJIT's FFI alone: nothing here is compiled.
--
--     luajit minimise.lua ../ansatz.qasm "$(cat ../ising.txt)"
local ffi = require("ffi")

ffi.cdef([[
typedef struct kj_error kj_error;
typedef struct kj_circuit kj_circuit;
typedef struct kj_observable kj_observable;
typedef struct kj_program kj_program;
typedef struct kj_closure kj_closure;
const char *kj_error_message(const kj_error *);
void kj_error_free(kj_error *);
int32_t kj_circuit_load(const char *path, kj_circuit **, kj_error **);
void kj_circuit_free(kj_circuit *);
int32_t kj_observable_create(kj_observable **, kj_error **);
int32_t kj_observable_add_text(kj_observable *, double scale, const char *text, uint64_t length,
                               const char *name, kj_error **);
void kj_observable_free(kj_observable *);
int32_t kj_compile(const kj_circuit *, const kj_observable *const *, uint32_t count, const void *options,
                   kj_program **, kj_error **);
void kj_program_free(kj_program *);
int32_t kj_closure_create(const kj_program *, const void *call, uint32_t observable, const char *signature,
                          kj_closure **, kj_error **);
void (*kj_closure_function(const kj_closure *))(void);
uint32_t kj_closure_variables(const kj_closure *);
int32_t kj_closure_check(kj_closure *, kj_error **);
void kj_closure_free(kj_closure *);
]])

local kj = ffi.load("libketjit.so.0")
local failure = ffi.new("kj_error *[1]")

local function check(status)
    if status ~= 0 then
        local message = ffi.string(kj.kj_error_message(failure[0]))
        kj.kj_error_free(failure[0])
        error(message, 0)
    end
end

-- Handles may be freed in any order, so the garbage collector can own them.
local function make(kind, create)
    local made = ffi.new(kind .. " *[1]")
    check(create(made))
    return ffi.gc(made[0], kj[kind .. "_free"])
end

local path, text = arg[1], assert(arg[2], "usage: minimise.lua CIRCUIT OBSERVABLE")
local circuit = make("kj_circuit", function(made) return kj.kj_circuit_load(path, made, failure) end)
local observable = make("kj_observable", function(made) return kj.kj_observable_create(made, failure) end)
check(kj.kj_observable_add_text(observable, 1, text, #text, nil, failure))
local observables = ffi.new("const kj_observable *[1]", observable)
local program = make("kj_program", function(made)
    return kj.kj_compile(circuit, observables, 1, nil, made, failure)
end)
local closure = make("kj_closure", function(made)
    return kj.kj_closure_create(program, nil, 0, "nlopt", made, failure)
end)

local energy = ffi.cast("double (*)(unsigned, const double *, double *, void *)", kj.kj_closure_function(closure))
local count = kj.kj_closure_variables(closure)
local angles, gradient = ffi.new("double[?]", count, 0.3), ffi.new("double[?]", count)
for _ = 1, 500 do
    energy(count, angles, gradient, nil)
    for i = 0, count - 1 do
        angles[i] = angles[i] - 0.2 * gradient[i]
    end
end
local least = energy(count, angles, nil, nil)
check(kj.kj_closure_check(closure, failure))
print(string.format("energy %.9f", least))
