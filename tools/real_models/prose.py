"""The default text: prose from the Python Language Reference, by the Python Software Foundation."""

from pydoc_data.topics import topics

TOPICS = ("objects", "execmodel", "types")
CHARACTER_COUNT = 18_500  # About 4,000 tokens.


def default_prose() -> str:
    """Returns unwrapped paragraphs of the standard library's help, less headings and code."""
    text = ""
    for paragraph in "\n\n".join(topics[topic] for topic in TOPICS).split("\n\n"):
        paragraph = paragraph.strip("\n")
        if paragraph[:1].isupper() and paragraph.endswith("."):
            text += " ".join(paragraph.replace("*", "").split()) + "\n"
        if len(text) >= CHARACTER_COUNT:
            break
    return text
