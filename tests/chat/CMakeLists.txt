bitlens_tests(chat USES bitlens_chat)
