// Minimises an energy with GSL's BFGS, which calls the program directly. Handles are smart pointers, and
// errors are exceptions.
//
//     make && ./minimise ../ansatz.qasm "$(cat ../ising.txt)"
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>

#include <gsl/gsl_multimin.h>
#include <ketjit.h>

namespace
{

template <typename T> using handle = std::unique_ptr<T, void (*)(T *)>;

// Calls a function of ketjit's, supplying its last argument.
template <typename Function, typename... Arguments> void call(Function function, Arguments... arguments)
{
    kj_error *error = nullptr;
    if (function(arguments..., &error) != KJ_OK)
        throw std::runtime_error(kj_error_message(handle<kj_error>(error, kj_error_free).get()));
}

// The same, for one that makes a handle.
template <typename T, typename Function, typename... Arguments>
handle<T> make(void (*release)(T *), Function function, Arguments... arguments)
{
    T *made = nullptr;
    call(function, arguments..., &made);
    return {made, release};
}

handle<kj_program> compile(const char *path, const std::string &text)
{
    auto circuit = make(kj_circuit_free, kj_circuit_load, path);
    auto energy = make(kj_observable_free, kj_observable_create);
    call(kj_observable_add_text, energy.get(), 1.0, text.data(), text.size(), nullptr);
    const kj_observable *observables[] = {energy.get()};
    return make(kj_program_free, kj_compile, circuit.get(), observables, 1U, nullptr);
}

template <typename Pointer>
handle<kj_closure> point(Pointer &pointer, const kj_program *program, const char *signature)
{
    auto closure = make(kj_closure_free, kj_closure_create, program, nullptr, 0U, signature);
    pointer = reinterpret_cast<Pointer>(kj_closure_function(closure.get()));
    return closure;
}

double minimise(const kj_program *program)
{
    gsl_multimin_function_fdf objective{};
    const handle<kj_closure> closures[] = {point(objective.f, program, "gsl-f"),
                                           point(objective.df, program, "gsl-df"),
                                           point(objective.fdf, program, "gsl-fdf")};
    objective.n = kj_closure_variables(closures[0].get());
    if (objective.n == 0)
        throw std::runtime_error("the circuit has no parameters");
    handle<gsl_vector> start(gsl_vector_alloc(objective.n), gsl_vector_free);
    gsl_vector_set_all(start.get(), 0.3);
    handle<gsl_multimin_fdfminimizer> minimiser(
        gsl_multimin_fdfminimizer_alloc(gsl_multimin_fdfminimizer_vector_bfgs2, objective.n),
        gsl_multimin_fdfminimizer_free);
    gsl_multimin_fdfminimizer_set(minimiser.get(), &objective, start.get(), 0.1, 0.1);
    for (int step = 0; step < 1000; step++)
        if (gsl_multimin_fdfminimizer_iterate(minimiser.get()) != GSL_SUCCESS ||
            gsl_multimin_test_gradient(minimiser->gradient, 1e-7) == GSL_SUCCESS)
            break;
    for (const auto &closure : closures)
        call(kj_closure_check, closure.get());
    return minimiser->f;
}

} // namespace

int main(int argc, char **argv)
{
    try {
        if (argc != 3)
            throw std::runtime_error("usage: minimise CIRCUIT OBSERVABLE");
        std::printf("energy %.9f\n", minimise(compile(argv[1], argv[2]).get()));
    } catch (const std::exception &failure) {
        std::fprintf(stderr, "%s\n", failure.what());
        return 1;
    }
}
