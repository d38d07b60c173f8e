// Soft actor-critic (SAC; Haarnoja et al., 2018) learns to swing up a pendulum and balance it.
// Usage: pendulum [seed]
#include <algorithm>
#include <cmath>
#include <ffwd/ffwd.hpp>
#include <iostream>
#include <numbers>
#include <random>
#include <string>

using Matrix = ffwd::Matrix<float>;
using Network = ffwd::Network<float>;
using Row = Eigen::Array<float, 1, Eigen::Dynamic>;
constexpr float pi = std::numbers::pi_v<float>;
constexpr int step_count = 10'000, batch_size = 100;

// The dynamics and the reward of Gymnasium's Pendulum-v1. The angle 0 is upright.
struct Pendulum {
  float angle, velocity;

  Eigen::Vector3f get_state() const { return {std::cos(angle), std::sin(angle), velocity}; }

  // `action`, in [-1, 1], is half the torque. Returns the reward.
  float advance(float action) {
    const float error = std::remainder(angle, 2 * pi);
    const float cost = error * error + 0.1F * velocity * velocity + 0.004F * action * action;
    velocity = std::clamp(velocity + 0.05F * (15 * std::sin(angle) + 6 * action), -8.0F, 8.0F);
    angle += 0.05F * velocity;
    return -cost;
  }
};

// action = tanh(mean + offset), where the actor's outputs are the mean and the log of the offset's
// standard deviation.
struct ActionSample {
  Row offset, action, log_density;

  ActionSample(const Matrix& outputs, std::mt19937& random) {
    std::normal_distribution<float> normal;
    const Row noise = Row::NullaryExpr(outputs.cols(), [&] { return normal(random); });
    const Row log_deviation = outputs.row(1);
    offset = log_deviation.exp() * noise;
    action = (Row(outputs.row(0)) + offset).tanh();
    log_density = -(noise.square() + std::log(2 * pi)) / 2 - log_deviation -
                  (1.000001F - action.square()).log();
  }

  // The critics' inputs.
  Matrix append_to(const Matrix& states) const {
    return (Matrix(4, states.cols()) << states, action.matrix()).finished();
  }
};

// The mean return of the deterministic policy over 200 steps, from 20 evenly spaced angles.
float evaluate_policy(const Network& actor) {
  float total = 0;
  for (int episode = 0; episode < 20; ++episode) {
    Pendulum pendulum{(static_cast<float>(episode) + 0.5F) * pi / 10, 0};
    for (int step = 0; step < 200; ++step)
      total += pendulum.advance(std::tanh(actor.feedforward(pendulum.get_state())[0]));
  }
  return total / 20;
}

int main(int argc, char** argv) {
  std::mt19937 random(argc > 1 ? std::stoul(argv[1]) : 1);
  const auto make_network = [&](int input_size, int output_size) {
    return Network({input_size, 64, 64, output_size},
                   {.hidden = ffwd::Relu{}, .output = ffwd::Identity{}, .seed = random()});
  };
  Network actor = make_network(3, 2), critic1 = make_network(4, 1), critic2 = make_network(4, 1);
  Network target1 = critic1, target2 = critic2;  // moving averages of the critics
  const ffwd::TrainOptions<float> options{.optimizer = ffwd::Adam{.rate = 0.002},
                                          .schedule = ffwd::Cosine{.steps = step_count}};
  ffwd::Trainer<float> actor_trainer(actor, options), trainer1(critic1, options),
      trainer2(critic2, options);
  float temperature = 0.5F;  // the weight of the policy's entropy

  Matrix replay_buffer(8, step_count);  // columns of (state, action, reward, next state)
  Matrix batch(8, batch_size);
  Pendulum pendulum{};
  for (int step = 0; step < step_count; ++step) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    if (step % 100 == 0) pendulum = {pi * uniform(random), uniform(random)};
    const Eigen::Vector3f state = pendulum.get_state();
    const float action = ActionSample(actor.feedforward(state), random).action[0];
    const float reward = pendulum.advance(action);
    replay_buffer.col(step) << state, action, reward, pendulum.get_state();
    for (auto column : batch.colwise())
      column = replay_buffer.col(std::uniform_int_distribution(0, step)(random));

    // The critics regress on reward + 0.99 (min Q' − temperature log density').
    const ActionSample next(actor.feedforward(batch.bottomRows(3)), random);
    const Matrix next_inputs = next.append_to(batch.bottomRows(3));
    const Row next_q = target1.feedforward(next_inputs).cwiseMin(target2.feedforward(next_inputs));
    const Row targets = batch.row(4).array() + 0.99F * (next_q - temperature * next.log_density);
    trainer1.step(batch.topRows(4), targets);
    trainer2.step(batch.topRows(4), targets);
    ffwd::blend(target1, critic1, 0.01);
    ffwd::blend(target2, critic2, 0.01);

    // The actor minimizes temperature log density − min Q, by backpropagation through the critics.
    const auto policy = ffwd::record_forward(actor, batch.topRows(3));
    const ActionSample sample(policy.outputs(), random);
    const Matrix inputs = sample.append_to(batch.topRows(3));
    const auto q1 = ffwd::record_forward(critic1, inputs, {.parameter_gradients = false});
    const auto q2 = ffwd::record_forward(critic2, inputs, {.parameter_gradients = false});
    const Row is_first = (q1.outputs().array() < q2.outputs().array()).cast<float>();
    const Row grad_q = (q1.backward(is_first).inputs() + q2.backward(1 - is_first).inputs()).row(3);
    const Row grad_mean = 2 * temperature * sample.action - grad_q * (1 - sample.action.square());
    Matrix grad_outputs(2, batch_size);
    grad_outputs << grad_mean.matrix(), (grad_mean * sample.offset - temperature).matrix();
    actor_trainer.apply(policy.backward(grad_outputs / batch_size));
    temperature *= std::exp(0.001F * (sample.log_density.mean() - 1));  // toward an entropy of -1

    if ((step + 1) % 2000 == 0)
      std::cout << "After " << step + 1 << " steps, the return is " << evaluate_policy(actor)
                << '\n';
  }
  return evaluate_policy(actor) > -300 ? 0 : 1;  // A typical run ends near -155.
}
