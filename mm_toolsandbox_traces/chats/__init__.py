"""Read the chats of other tools, and the raw replies of models, as user turns and steps."""
