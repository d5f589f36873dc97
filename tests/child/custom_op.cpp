// example::Triple becomes PopART's own Scale, so that it needs no Poplar code.
#include <popart/op/scale.hpp>
#include <popart/operators.hpp>
#include <popart/opmanager.hpp>

using namespace popart;

static const OpDefinition::DataTypes types = {DataType::FLOAT};

static OpCreator<ScaleOp> creator(
    OpDefinitions({{OperatorIdentifier("example", "Triple", 1),
                    OpDefinition({OpDefinition::Inputs({{"x", types}}),
                                  OpDefinition::Outputs({{"y", types}}),
                                  OpDefinition::Attributes({})})}}),
    [](const OpCreatorInfo &info) -> std::unique_ptr<Op> {
      return std::make_unique<ScaleOp>(Onnx::CustomOperators::Scale_1, 3.0f, info.settings);
    },
    true);
