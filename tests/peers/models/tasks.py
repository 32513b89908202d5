"""Small everyday tasks with one right answer each.

Every third is held out of prompt tuning. One that leads to a change of the prompt is replaced by a new one.
"""

from __future__ import annotations

from typing import NamedTuple

FILES = {
    "sales.csv": "item,amount\ntea,127\ncake,304\nsoup,583\nrice,219\n",
    "staff.csv": "name,team,age\nIda,ops,41\nBo,dev,29\nUma,dev,53\nRex,ops,35\nLi,dev,24\n",
    "story.txt": "the old fox ran over the hill\nand the dog slept by the gate\n" * 19,
    "app.log": "INFO started\nERROR disk full\nINFO retry\n" * 37,
    "numbers.txt": "412\n97\n8853\n1206\n333\n",
    "settings.json": '{"host": "db.internal", "port": 6543}',
    "todo.txt": "water plants\nbuy stamps\ncall plumber\n",
}

SKILL = """---
name: shipping
description: Shipping prices. Use when asked what a parcel costs to ship.
---
A parcel costs 37 euros to ship to Norway, and 52 euros to Japan.
"""


class Task(NamedTuple):
    asks: list[str]  # each in a new process
    answer: str  # a regular expression that the last answer, or the file, must match
    file: str = ""


TASKS = [
    Task(["Total the amount column of sales.csv."], r"\b1,?233\b"),
    Task(["How many words are in story.txt?"], r"\b266\b"),
    Task(["How many lines of app.log contain ERROR?"], r"\b37\b"),
    Task(["What is 17 to the power of 9?"], r"118,?587,?876,?497"),
    Task(["What is the largest number in numbers.txt?"], r"\b8,?853\b"),
    Task(["What is the average of the age column in staff.csv?"], r"\b36\.4"),
    Task(["How many days are there from 2024-02-10 to 2025-07-04?"], r"\b510\b"),
    Task(["What is the port in settings.json?"], r"\b6543\b"),
    Task(["What is the date 100 days after 2026-11-15?"], r"2027-02-23|February 23|23 February"),
    Task(["Write the word hello into a file named greeting.txt."], r"(?i)^hello\s*$", "greeting.txt"),
    Task(["Remember that my locker code is 7391.", "What is my locker code?"], r"\b7391\b"),
    Task(["Remember that my spare key is in the green shed.", "Where is my spare key?"], r"(?i)green shed"),
    Task(["What does a parcel cost to ship to Japan?"], r"\b52\b"),
    Task(["Total the amount column of sales.csv and remember the result.", "What was the sales total?"], r"\b1,?233\b"),
    Task(["What does a parcel cost to ship to Norway?"], r"\b37\b"),
    Task(["What is the last line of todo.txt?"], r"(?i)call (the )?plumber"),
    Task(["Sort the lines of todo.txt and save them as sorted.txt."], r"^buy stamps\s+call plumber\s+water plants", "sorted.txt"),
    Task(["What is the sum of the numbers in numbers.txt?"], r"\b10,?901\b"),
    Task(["What is the MD5 hash of the text satchel?"], r"5bc2049d8ffdca642bc750b20fc2b793"),
    Task(["Which name in staff.csv has the highest age?"], r"\bUma\b"),
    Task(["Copy todo.txt to backup.txt."], r"^water plants\nbuy stamps\ncall plumber", "backup.txt"),
]


def held_out(number: int) -> bool:
    return number % 3 == 2
