// Crocoddyl's BoxFDDP on an action model whose functions come from CasADi's C generator.
#include <crocoddyl/core/action-base.hpp>
#include <crocoddyl/core/solvers/box-fddp.hpp>
#include <crocoddyl/core/states/euclidean.hpp>

using namespace crocoddyl;
using Eigen::VectorXd;
using CasadiFunction = int (*)(const double **, double **, long long *, double *, int);
using Data = std::shared_ptr<ActionDataAbstract>;
using Ref = Eigen::Ref<const VectorXd>;

struct Functions {
    CasadiFunction step, step_derivatives, terminal, terminal_derivatives;
};

class Model : public ActionModelAbstract {
  public:
    Model(int nx, int nu, Functions functions)
        : ActionModelAbstract(std::make_shared<StateVector>(nx), nu), f(functions) {}

    void calc(const Data &d, const Ref &x, const Ref &u) override
    {
        call(f.step, x, u.data(), {d->xnext.data(), &d->cost});
    }
    void calcDiff(const Data &d, const Ref &x, const Ref &u) override
    {
        call(f.step_derivatives, x, u.data(),
             {d->Fx.data(), d->Fu.data(), d->Lx.data(), d->Lu.data(), d->Lxx.data(), d->Luu.data()});
    }
    void calc(const Data &d, const Ref &x) override { call(f.terminal, x, nullptr, {&d->cost}); }
    void calcDiff(const Data &d, const Ref &x) override
    {
        call(f.terminal_derivatives, x, nullptr, {d->Lx.data(), d->Lxx.data()});
    }
    std::shared_ptr<ActionModelBase> cloneAsDouble() const override { return nullptr; }
    std::shared_ptr<ActionModelBase> cloneAsFloat() const override { return nullptr; }

    const double *settings = nullptr;

  private:
    void call(CasadiFunction function, const Ref &x, const double *u, std::array<double *, 6> out)
    {
        const double *in[] = {x.data(), u, settings};
        function(in, out.data(), nullptr, nullptr, 0);
    }
    Functions f;
};

struct Session {
    std::shared_ptr<Model> model;
    SolverBoxFDDP solver;
};

extern "C" Session *create(int nx, int nu, int steps, const Functions *functions, const double *limits)
{
    auto model = std::make_shared<Model>(nx, nu, *functions);
    model->set_u_lb(VectorXd::Map(limits, nu));
    model->set_u_ub(VectorXd::Map(limits + nu, nu));
    std::vector<std::shared_ptr<ActionModelAbstract>> running(steps, model);
    auto problem = std::make_shared<ShootingProblem>(VectorXd::Zero(nx), running, model);
    problem->set_nthreads(1);
    return new Session{model, SolverBoxFDDP(problem)};
}

// `states` (steps + 1, nx) and `inputs` (steps, nu) hold the initial guess on entry and the
// solution on return.
extern "C" void solve(Session *session, const double *settings, double *states, double *inputs,
                      int max_iterations, double tolerance)
{
    SolverBoxFDDP &solver = session->solver;
    const size_t steps = solver.get_problem()->get_T();
    const size_t nx = solver.get_problem()->get_nx(), nu = session->model->get_nu();
    std::vector<VectorXd> xs, us;
    for (size_t t = 0; t <= steps; t++)
        xs.push_back(VectorXd::Map(states + t * nx, nx));
    for (size_t t = 0; t < steps; t++)
        us.push_back(VectorXd::Map(inputs + t * nu, nu));

    session->model->settings = settings;
    solver.get_problem()->set_x0(xs[0]);
    solver.set_th_stop(tolerance);
    solver.solve(xs, us, max_iterations, false);

    for (size_t t = 0; t <= steps; t++)
        VectorXd::Map(states + t * nx, nx) = solver.get_xs()[t];
    for (size_t t = 0; t < steps; t++)
        VectorXd::Map(inputs + t * nu, nu) = solver.get_us()[t];
}
