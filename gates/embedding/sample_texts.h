// gates/embedding/sample_texts.h: what the embeddings gate runs when it is given no texts.
#pragma once

namespace nf {

// Eight topics of four texts, so that each text has near neighbours.
inline constexpr const char* kSampleTexts[] = {
    "how long to boil an egg",
    "Simmer the lentils for twenty minutes, then stir in the cumin and a squeeze of lemon.",
    "Bread rises because yeast turns sugar into gas, which the gluten traps.",
    "The soup was too salty, so the cook added two potatoes and more water.",
    "why is the sky dark at night",
    "Jupiter's four largest moons can be seen with a pair of binoculars.",
    "A star spends most of its life fusing hydrogen into helium.",
    "During a total eclipse the Moon hides the Sun for a few minutes.",
    "segmentation fault after free()",
    "A hash table finds a key in constant time, on average.",
    "The compiler warned that the loop's index might overflow.",
    "Commit your changes before you rebase onto the main branch.",
    "cheap trains from Lyon to Turin",
    "Our flight was delayed, and we missed the last ferry to the island.",
    "The hostel is a ten-minute walk from the old town's north gate.",
    "You need a visa if you plan to stay for more than 90 days.",
    "is a fever of 39 degrees dangerous",
    "Take one tablet twice a day, with food, and finish the course.",
    "The X-ray showed a hairline fracture just above the wrist.",
    "Regular sleep and exercise both lower blood pressure.",
    "fixed or variable mortgage",
    "The central bank raised its rate by a quarter of a point.",
    "Invoice 2041 is overdue: please pay $1,250.00 by Friday.",
    "Shares fell sharply after the company cut its forecast.",
    "what do hedgehogs eat",
    "The cat slept on the windowsill all afternoon.",
    "Humpback whales swim thousands of miles to breed in warm water.",
    "Bees tell each other where the flowers are by dancing.",
    "offside rule explained",
    "She won the final in straight sets, without facing a break point.",
    "The home side equalised with a header in the last minute.",
    "He ran his first marathon in just under four hours.",
};

}  // namespace nf
