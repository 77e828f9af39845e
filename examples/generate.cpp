// Streams a model's answer: generate MODEL "Why is the sky blue?"

#include <bitlens/bitlens.h>

#include <exception>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: generate MODEL PROMPT\n";
    return 2;
  }
  try {
    const bitlens::Model model = bitlens::Model::load(bitlens::resolve_model(argv[1]));

    std::string prompt = argv[2];
    if (const auto& chat_template = model.chat_template()) {
      const std::vector<bitlens::Message> messages = {{"user", prompt}};
      prompt = chat_template->render(messages);
    }

    bitlens::GenerateOptions options;
    options.max_tokens = 200;
    options.on_text = [](std::string_view text) { std::cout << text << std::flush; };

    bitlens::Session session(model);
    bitlens::generate(session, bitlens::encode_prompt(model.tokenizer(), prompt), options);
    std::cout << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
