-- Teleports a state along a chain, one gate at a time. Lua itself branches on each measurement.
--
--     luajit teleport.lua
local ffi = require("ffi")

ffi.cdef([[
typedef struct kj_error kj_error;
typedef struct kj_register kj_register;
const char *kj_error_message(const kj_error *);
int32_t kj_register_create(const void *options, const uint64_t *seed, kj_register **, kj_error **);
void kj_register_free(kj_register *);
int32_t kj_register_allocate(kj_register *, uint32_t *qubit, kj_error **);
int32_t kj_register_release(kj_register *, uint32_t qubit, kj_error **);
int32_t kj_register_gate(kj_register *, const char *name, const uint32_t *qubits, uint32_t qubit_count,
                         const double *angles, uint32_t angle_count, kj_error **);
int32_t kj_register_measure(kj_register *, uint32_t qubit, uint8_t *bit, kj_error **);
int32_t kj_register_probabilities(kj_register *, const uint32_t *qubits, uint32_t qubit_count,
                                  double *probabilities, uint64_t length, kj_error **);
]])

local kj = ffi.load("libketjit.so.0")
local failure, made = ffi.new("kj_error *[1]"), ffi.new("kj_register *[1]")

local function check(status)
    if status ~= 0 then error(ffi.string(kj.kj_error_message(failure[0])), 0) end
end

check(kj.kj_register_create(nil, nil, made, failure))
local register = ffi.gc(made[0], kj.kj_register_free)

local function allocate()
    local qubit = ffi.new("uint32_t[1]")
    check(kj.kj_register_allocate(register, qubit, failure))
    return qubit[0]
end

local function gate(name, qubits, angle)
    local targets, angles = ffi.new("uint32_t[?]", #qubits, qubits), ffi.new("double[1]", angle or 0)
    check(kj.kj_register_gate(register, name, targets, #qubits, angles, angle and 1 or 0, failure))
end

local function consume(qubit)
    local bit = ffi.new("uint8_t[1]")
    check(kj.kj_register_measure(register, qubit, bit, failure))
    check(kj.kj_register_release(register, qubit, failure))
    return bit[0] == 1
end

local message = allocate()
gate("ry", { message }, 1.0)
for _ = 1, 1000 do
    local half, target = allocate(), allocate()
    gate("h", { half })
    gate("cx", { half, target })
    gate("cx", { message, half })
    gate("h", { message })
    if consume(half) then gate("x", { target }) end
    if consume(message) then gate("z", { target }) end
    message = target
end

gate("ry", { message }, -1.0)
local chances = ffi.new("double[2]")
check(kj.kj_register_probabilities(register, ffi.new("uint32_t[1]", message), 1, chances, 2, failure))
print(string.format("fidelity %.9f", chances[0]))
