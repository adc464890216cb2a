"""Where the layer types and fields that we lack come from, so that an error can say."""

_SSD = "SSD's fork (weiliu89/caffe)"
_SEGNET = "SegNet's fork (alexgkendall/caffe-segnet)"
_PSPNET = "PSPNet's fork (hszhao/PSPNet)"
_YOLO = "MobileNet-YOLO's fork (eric612/MobileNet-YOLO)"
_UNET = "U-Net's fork"
_OPENCV = "OpenCV's dnn module"

_TYPES = {
    f"{_SSD}, which has it for training and scoring; the deploy net does without": (
        "AnnotatedData MultiBoxLoss DetectionEvaluate"
    ),
    f"{_SEGNET}, which has it for reading data; an Input layer can take its place": "DenseImageData",
    "R-FCN's fork": "PSROIPooling",
    _YOLO: "Yolov3DetectionOutput YoloDetectionOutput Yolov3 Reorg",
    _PSPNET: "SegAccuracy MatWrite DenseCRF DomainTransform AdaptiveBiasChannel",
    _UNET: "CreateDeformation ApplyDeformation",
    _OPENCV: "Proposal",
    "forks for Mask R-CNN": "ROIAlign",
}
_FIELDS = {
    _SSD: (
        "annotated_data_param multibox_loss_param detection_evaluate_param eval_type ap_version "
        "show_per_class_result resize_param noise_param distort_param expand_param emit_constraint crop_h crop_w"
    ),
    _SEGNET: "dense_image_data_param weight_by_label_freqs class_weighting sample_weights_test",
    _PSPNET: "seg_accuracy_param mat_write_param dense_crf_param domain_transform_param adaptive_bias_channel_param",
    _UNET: "create_deformation_param apply_deformation_param",
    "NVIDIA's fork": "default_forward_type default_backward_type default_forward_math default_backward_math",
}


def origin_of_type(name: str) -> str:
    """The end of a message, if the type is known to be of a fork."""
    return _origin(name, _TYPES)


def origin_of_field(name: str) -> str:
    """The end of a message, if the field is known to be of a fork."""
    return _origin(name, _FIELDS)


def _origin(name: str, table: dict[str, str]) -> str:
    return next((f"; it is from {fork}" for fork, names in table.items() if name in names.split()), "")
